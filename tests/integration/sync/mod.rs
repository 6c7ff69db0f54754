//! `sync`, with a directory as the store. `tests/lab/test_sync.py` uses a real S3 server.

mod automatic;
mod keys;
mod location;
mod recovery;
mod removal;
mod tables;
mod transfer;
mod untrusted;

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::support::*;

/// A store, and a key outside any archive.
struct TestStore {
    root: tempfile::TempDir,
    identity: age::x25519::Identity,
}

impl TestStore {
    #[expect(deprecated, reason = "`sync` uses X25519 keys")]
    fn new() -> Self {
        use age::secrecy::ExposeSecret;
        let store = Self { root: tempfile::tempdir().unwrap(), identity: age::x25519::Identity::generate() };
        write_file(store.get_identity_path().as_ref(), store.identity.to_string().expose_secret());
        store
    }

    fn path(&self) -> PathBuf {
        self.root.path().join("store")
    }

    fn url(&self) -> String {
        self.path().display().to_string()
    }

    fn get_identity_path(&self) -> String {
        self.root.path().join("key.txt").display().to_string()
    }

    fn get_recipient(&self) -> String {
        self.identity.to_public().to_string()
    }

    /// Runs `sync` in `home` as `host`, with the key.
    fn try_sync(&self, home: &Home, host: &str) -> CommandOutput {
        home.run(&["sync", &self.url(), "--host", host, "--identity", &self.get_identity_path()])
    }

    /// Like [`Self::try_sync`], but asserts exit status 0, and returns stdout followed by stderr.
    #[track_caller]
    fn sync(&self, home: &Home, host: &str) -> String {
        let output = self.try_sync(home, host);
        assert_eq!(output.status, Some(0), "{}{}", output.stdout, output.stderr);
        output.stdout + &output.stderr
    }

    /// Syncs a new home under a new name, and returns it.
    #[track_caller]
    fn pull_to_new_home(&self) -> Home {
        let home = Home::new();
        self.sync(&home, &format!("new{}", home.path().file_name().unwrap().display()));
        home
    }

    /// Lists the objects of `host`, in order.
    fn list_objects(&self, host: &str) -> Vec<PathBuf> {
        let directory = self.path().join("hosts").join(host);
        read_tree(&directory).into_keys().map(|name| directory.join(name)).collect()
    }

    /// Counts the objects that have `text` once they are decrypted and decompressed.
    fn count_objects_containing(&self, text: &str) -> usize {
        let contains_text = |bytes: &Vec<u8>| {
            let tar = zstd::decode_all(&age::decrypt(&self.identity, bytes).unwrap()[..]).unwrap();
            memchr::memmem::find(&tar, text.as_bytes()).is_some()
        };
        read_tree(&self.path().join("hosts")).into_values().filter(contains_text).count()
    }

    /// Stores the tar archive `content` as an object of `host`, as anyone with the public key can.
    fn forge_object(&self, host: &str, sequence: u64, content: impl Read) -> PathBuf {
        let compressed = zstd::encode_all(content, 1).unwrap();
        let bytes = age::encrypt(&self.identity.to_public(), &compressed).unwrap();
        let hash = &blake3::hash(&bytes).to_hex()[..32];
        let path = self.path().join(format!("hosts/{host}/{sequence:015}-f0-{hash}.tar.zst.age"));
        write_file(&path, bytes);
        path
    }
}

/// Reads the copies that `home` has pulled of `host`, decompressed.
fn read_pulled_mirror(home: &Home, host: &str) -> FileTree {
    let mirror = Home::new();
    copy_tree(&home.state_dir.join("hosts").join(host).join("mirror"), &mirror.state_dir.join("mirror"));
    mirror.read_mirror()
}

/// Asserts that `home` has exactly the copies of `source` under the name `host`, and that `check` passes.
#[track_caller]
fn assert_pulled(home: &Home, host: &str, source: &Home) {
    assert_trees_equal(&read_pulled_mirror(home, host), &source.read_mirror());
    assert_contains(&home.run_ok(&["check"]), "intact");
}

/// Inverts one byte in the middle of the file at `path`.
fn flip_byte(path: &Path) {
    let mut bytes = std::fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0xff;
    // A new inode changes the ETag even within one tick of the clock.
    let staged = path.with_extension("staged");
    write_file(&staged, bytes);
    std::fs::rename(staged, path).unwrap();
}

/// Returns the ids of the conversations in which a search finds `word`.
fn find_conversations(home: &Home, word: &str) -> Vec<String> {
    let mut ids = sort_strings(home.search_conversation_ids(word));
    ids.dedup();
    ids
}
