//! Chooses the keys for a store, and encrypts with them.
//!
//! The store's list of public keys can only refuse a machine. Anyone who can write to the store can add to that
//! list, so nothing is encrypted to a key unless the user has given it.

#![expect(deprecated, reason = "X25519 keys are the only ones that every release of the `age` command reads")]

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::Path;

use age::secrecy::ExposeSecret;
use age::x25519::{Identity, Recipient};

use super::SyncOptions;
use super::error::{Result, SyncError};
use super::object::HOSTS_PREFIX;
use super::settings::StoreSettings;
use super::store::Store;
use crate::error::IoResultExt;
use crate::platform::fs;
use crate::util::file_text::strip_bom;

const KEYS_PREFIX: &str = "keys";
/// What an unencrypted store lists in place of a public key.
const NO_KEY: &str = "none";

/// Has no keys if the store is unencrypted.
#[derive(Default)]
pub struct Keys {
    identities: Vec<Identity>,
    recipients: Vec<Recipient>,
}

impl Keys {
    pub fn is_encrypted(&self) -> bool {
        !self.recipients.is_empty()
    }

    pub fn can_read(&self) -> bool {
        !self.is_encrypted() || !self.identities.is_empty()
    }

    /// Lists the public keys to which new objects are encrypted.
    pub fn list_recipients(&self) -> BTreeSet<String> {
        self.recipients.iter().map(Recipient::to_string).collect()
    }

    /// Explains why an object that is encrypted to `original_recipients` must not be replaced with these keys.
    /// Returns `None` if each of its readers could read the replacement.
    pub fn describe_missing_recipients(&self, original_recipients: &BTreeSet<String>) -> Option<String> {
        let own = self.list_recipients();
        let missing = original_recipients.difference(&own).filter(|key| parse_recipient(key).is_ok());
        let missing = Vec::from_iter(missing.map(String::as_str)).join(",");
        if missing.is_empty() || !self.is_encrypted() {
            return None;
        }
        let own = Vec::from_iter(own).join(",");
        Some(format!(
            "the key {missing} could not read its replacement; if you trust that key, sync with \
             --recipient {missing},{own}"
        ))
    }

    /// Whether the age file `bytes` is encrypted to more keys than new objects are.
    pub fn has_fewer_recipients_than(&self, bytes: &[u8]) -> bool {
        let header = bytes.split(|byte| *byte == b'\n').take_while(|line| !line.starts_with(b"---"));
        self.is_encrypted()
            && header.filter(|line| line.starts_with(b"-> X25519 ")).count() > self.recipients.len()
    }

    pub fn encrypt(&self, plaintext: Vec<u8>) -> io::Result<Vec<u8>> {
        if !self.is_encrypted() {
            return Ok(plaintext);
        }
        let recipients = self.recipients.iter().map(|recipient| recipient as _);
        let encryptor = age::Encryptor::with_recipients(recipients).map_err(io::Error::other)?;
        let mut writer = encryptor.wrap_output(Vec::new())?;
        writer.write_all(&plaintext)?;
        writer.finish()
    }

    pub fn decrypt<'a>(&self, bytes: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
        if !self.is_encrypted() {
            return Ok(Box::new(bytes));
        }
        let identities = self.identities.iter().map(|identity| identity as _);
        let reader = age::Decryptor::new_buffered(bytes).and_then(|decryptor| decryptor.decrypt(identities));
        let to_error = |error| {
            io::Error::other(format!(
                "it cannot be decrypted ({error}); pass the --identity to which it is encrypted"
            ))
        };
        Ok(Box::new(reader.map_err(to_error)?))
    }
}

/// What is needed to choose the keys for one store.
pub struct KeySelection<'a> {
    pub store: &'a Store,
    pub options: &'a SyncOptions,
    pub writer_id: &'a str,
    pub default_identity: &'a Path,
    /// The keys that the store lists.
    pub listed: BTreeSet<String>,
    pub is_store_empty: bool,
    pub notify: &'a dyn Fn(&str),
}

impl KeySelection<'_> {
    /// Returns the keys that the options and `settings` name, and records them in `settings` and in the store.
    /// Creates a key only for an empty store. Fails if the store has other keys.
    pub fn select_keys(&self, settings: &mut StoreSettings) -> Result<Keys> {
        let options = self.options;
        let listed = self.listed.clone();
        let has_key_option = options.identity.is_some() || !options.recipients.is_empty();
        settings.is_unencrypted = options.no_encrypt || settings.is_unencrypted && !has_key_option;
        if settings.is_unencrypted {
            self.record_keys(&[NO_KEY.into()].into(), &listed)?;
            self.store.create_private_directory(HOSTS_PREFIX)?;
            settings.recipients.clear();
            return Ok(Keys::default());
        }

        let is_first_use = settings.recipients.is_empty();
        let named_path = options.identity.clone().or(settings.identity.clone());
        let path = named_path.clone().unwrap_or(self.default_identity.into());
        let mut recipients = settings.recipients.clone();
        if !options.recipients.is_empty() {
            let normalize = |text: &String| Ok(parse_recipient(text)?.to_string());
            recipients = options.recipients.iter().map(normalize).collect::<Result<_>>()?;
        }
        let mut identities = read_identities(&path)?;
        let is_new_key = identities.is_empty()
            && recipients.is_empty()
            && listed.is_empty()
            && (self.is_store_empty || self.store.list(HOSTS_PREFIX)?.is_empty());
        if is_new_key {
            identities.push(create_identity(&path)?);
        }
        let mut own_keys: BTreeSet<String> =
            identities.iter().map(|key| key.to_public().to_string()).collect();
        let is_accepted = !own_keys.is_empty() && (listed.is_empty() || !listed.is_disjoint(&own_keys));
        if !is_accepted {
            let may_push_without_identity = options.identity.is_none()
                && (named_path.is_none() || options.push_only || !options.recipients.is_empty());
            if identities.is_empty() && options.identity.is_some() {
                Err(io::Error::from(io::ErrorKind::NotFound)).with_path(&path)?;
            }
            if !may_push_without_identity || recipients.is_empty() {
                return Err(if identities.is_empty() && named_path.is_some() {
                    SyncError::MissingIdentityFile(path)
                } else {
                    describe_refusal(listed, false)
                });
            }
            identities.clear();
            own_keys.clear();
        } else if options.recipients.is_empty()
            && options.identity.is_some()
            && recipients.is_disjoint(&own_keys)
        {
            // The user has changed the key, so the earlier one must not read what follows.
            recipients.clear();
        }
        recipients.extend(own_keys.iter().cloned());
        if let Err(error) = self.record_keys(&recipients, &listed) {
            // Another machine has created the store meanwhile. Nothing was encrypted to the new key.
            if is_new_key && !matches!(error, SyncError::Store { .. }) {
                std::fs::remove_file(&path).with_path(&path)?;
            }
            return Err(error);
        }

        if let Some(key) = own_keys.first()
            && (is_new_key || is_first_use && named_path.is_none())
        {
            (self.notify)(&format!(
                "the store is encrypted with the {}key in {}\n\
                 The store cannot be read without that file, so keep a copy of it off this machine.\n\
                 On another machine, pass a copy with --identity FILE. To push only, pass --recipient {key}",
                if is_new_key { "new " } else { "" },
                path.display()
            ));
        }
        for key in listed.difference(&recipients).filter(|key| is_first_use && *key != NO_KEY) {
            (self.notify)(&format!(
                "the store also lists the key {key}; this machine encrypts to it only if it is given with --recipient"
            ));
        }
        if is_accepted {
            settings.identity = Some(path);
        } else if !options.recipients.is_empty() && !options.push_only {
            settings.identity = None;
        }
        let keys = Keys {
            identities,
            recipients: recipients.iter().map(|key| parse_recipient(key)).collect::<Result<_>>()?,
        };
        settings.recipients = recipients;
        Ok(keys)
    }

    /// Adds `keys` to a store that lists one of them, or none at all.
    fn record_keys(&self, keys: &BTreeSet<String>, listed: &BTreeSet<String>) -> Result<()> {
        let is_refused = |listed: &BTreeSet<String>| !listed.is_empty() && listed.is_disjoint(keys);
        if is_refused(listed) {
            return Err(describe_refusal(listed.clone(), keys.contains(NO_KEY)));
        }
        let get_location = |key: &String| format!("{KEYS_PREFIX}/{key}/{}", self.writer_id);
        for key in keys.difference(listed) {
            self.store.put(&get_location(key), format!("{key}\n"))?;
        }
        if listed.is_empty()
            && let rival_keys = list_keys(self.store, Some(self.writer_id))?
            && is_refused(&rival_keys)
        {
            keys.iter().try_for_each(|key| self.store.delete(&get_location(key)))?;
            return Err(describe_refusal(rival_keys, keys.contains(NO_KEY)));
        }
        Ok(())
    }
}

/// Lists the keys in `store`, except for those that only `excluded_writer` has recorded.
pub fn list_keys(store: &Store, excluded_writer: Option<&str>) -> Result<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    for object in store.list(KEYS_PREFIX)? {
        if let [_, key, writer] = object.location.split('/').collect::<Vec<_>>()[..]
            && Some(writer) != excluded_writer
            && (key == NO_KEY || parse_recipient(key).is_ok())
        {
            keys.insert(key.into());
        }
    }
    Ok(keys)
}

fn describe_refusal(mut listed: BTreeSet<String>, is_unencrypted: bool) -> SyncError {
    if is_unencrypted {
        SyncError::StoreIsEncrypted
    } else if listed.remove(NO_KEY) && listed.is_empty() {
        SyncError::StoreIsNotEncrypted
    } else {
        SyncError::MissingKey(listed.into_iter().collect())
    }
}

fn parse_recipient(text: &str) -> Result<Recipient> {
    text.trim().parse().map_err(|_| SyncError::InvalidRecipient)
}

/// Reads the keys in the identity file at `path`, which may be a pipe. Returns none if it does not exist.
fn read_identities(path: &Path) -> Result<Vec<Identity>> {
    let Some(text) = fs::ignore_not_found(std::fs::read_to_string(path)).with_path(path)? else {
        return Ok(Vec::new());
    };
    let lines =
        strip_bom(&text).lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    match lines.map(str::parse).collect::<Result<Vec<Identity>, _>>() {
        Ok(identities) if !identities.is_empty() => Ok(identities),
        _ => Err(SyncError::InvalidIdentity(path.into())),
    }
}

/// Writes a new key to `path`, in the format of `age-keygen`.
fn create_identity(path: &Path) -> Result<Identity> {
    let identity = Identity::generate();
    let text = format!("# public key: {}\n{}\n", identity.to_public(), identity.to_string().expose_secret());
    fs::write_atomically(path, text.as_bytes()).with_path(path)?;
    Ok(identity)
}
