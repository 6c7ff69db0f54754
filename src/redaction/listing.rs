//! Lists the secrets that are worth rotating, with where and when they occur.

use std::collections::{BTreeMap, BTreeSet};

use super::Redaction;
use super::catalog::{SecretCatalog, is_widespread};
use super::detection::{Confidence, is_distinctive};
use super::known_secrets::encode_for_url;
use crate::error::{ArchiveError, Result};
use crate::index::filter::{Field, Filter, Literal, Op};
use crate::index::passages::Passage;
use crate::index::query::Query;
use crate::storage::host_dir::format_qualified_id;
use crate::util::text::truncate_to_line;
use crate::util::time::{max_time, min_time};
use crate::views::Reader;

/// A password's preview is its length alone, since every character of a short value helps to guess it.
const MIN_PREVIEWED_CHARS: usize = 20;
/// If a secret extends another by fewer bytes, they are punctuation around the same secret.
const MIN_REMAINDER_BYTES: usize = 3;
const PREVIEW_CHARS: usize = 4;
const EXCERPT_CHARS: usize = 90;
/// A Remote Control link needs a login, and cannot be rotated.
const UNLISTED_KIND: &str = "remote-control";

/// A secret in the archive.
#[derive(Clone, Debug)]
pub struct ArchivedSecret {
    /// Derived from where the secret was first found, so it says nothing about the value.
    pub id: String,
    pub kind: String,
    pub preview: String,
    pub first_seen: Option<f64>,
    pub last_seen: Option<f64>,
    /// The conversations that hold it, as selectors.
    pub conversations: BTreeSet<String>,
    /// The value, or the lines of a private key.
    pub values: Vec<String>,
    /// The id that each source would give it. An id stays valid when an earlier source is added.
    source_ids: Vec<String>,
    confidence: Confidence,
}

/// One occurrence of a secret.
pub struct SecretLocation {
    /// A selector. `None` for a file that belongs to no conversation.
    pub conversation: Option<String>,
    pub ts: Option<f64>,
    /// The kind of text, or the file if its text is not searchable.
    pub source: String,
    /// The masked text around it.
    pub excerpt: Option<String>,
}

impl ArchivedSecret {
    fn add_occurrence(&mut self, conversation: Option<String>, first_ts: Option<f64>, last_ts: Option<f64>) {
        self.conversations.extend(conversation);
        self.first_seen = min_time(self.first_seen, first_ts);
        self.last_seen = max_time(self.last_seen, last_ts);
    }
}

impl SecretCatalog {
    /// Lists the secrets in the conversations of the sessions that match `filter`, most recently seen first.
    /// Their counts and times cover the whole archive.
    pub fn list_secrets(&self, archive: &Reader, filter: &Filter) -> Result<Vec<ArchivedSecret>> {
        let selected = archive.index.list_conversation_selectors(filter)?;
        let mut listed = Vec::new();
        for mut secret in self.group_findings() {
            if !self.is_worth_rotating(archive, &secret)? {
                continue;
            }
            self.for_each_masked_occurrence(archive, &secret.values.clone(), |passage, _, _| {
                let conversation = format_qualified_id(&passage.host, &passage.conversation);
                secret.add_occurrence(Some(conversation), passage.ts, passage.ts);
            })?;
            if selected
                .as_ref()
                .is_none_or(|selected| secret.conversations.iter().any(|id| selected.contains(id)))
            {
                listed.push(secret);
            }
        }
        listed.sort_by(|a, b| {
            b.last_seen.unwrap_or(0.0).total_cmp(&a.last_seen.unwrap_or(0.0)).then(a.id.cmp(&b.id))
        });
        Ok(listed)
    }

    /// Finds the secret that [`Self::list_secrets`] gave this `id`.
    pub fn find_secret(&self, id: &str) -> Result<ArchivedSecret> {
        let has_id = |secret: &ArchivedSecret| {
            secret.source_ids.iter().any(|source_id| source_id.eq_ignore_ascii_case(id))
        };
        self.group_findings().find(has_id).ok_or_else(|| ArchiveError::UnknownSecret(id.into()))
    }

    /// Lists the occurrences of `secret`, oldest first.
    pub fn locate_secret(&self, archive: &Reader, secret: &ArchivedSecret) -> Result<Vec<SecretLocation>> {
        let mut locations = Vec::new();
        self.for_each_masked_occurrence(archive, &secret.values, |passage, text, form| {
            locations.push(SecretLocation {
                conversation: Some(format_qualified_id(&passage.host, &passage.conversation)),
                ts: passage.ts,
                source: passage.kind.to_string(),
                excerpt: Some(
                    take_masked_excerpt(text, form, self.get_redaction()).replace(form, "[redacted:secret]"),
                ),
            });
        })?;
        // The word index lacks a value that is joined to a word or wrapped, and the files that are not searched.
        let searched: BTreeSet<_> = locations.iter().map(|location| location.conversation.clone()).collect();
        for (key @ (host, source), scan) in &self.scans {
            for found in scan.secrets.iter().filter(|found| found.values == secret.values) {
                let conversation = found
                    .conversation_id
                    .as_ref()
                    .or(self.owners.get(key))
                    .map(|id| format_qualified_id(host, id));
                if conversation.is_none() || !searched.contains(&conversation) {
                    let source = format_qualified_id(host, source);
                    locations.push(SecretLocation {
                        conversation,
                        ts: found.first_ts,
                        source,
                        excerpt: None,
                    });
                }
            }
        }
        locations.sort_by(|a, b| a.ts.unwrap_or(f64::MAX).total_cmp(&b.ts.unwrap_or(f64::MAX)));
        Ok(locations)
    }

    /// Fails if removing `secret` would also change something else: a longer secret, a working directory, or
    /// ordinary text that has the same word.
    pub fn require_removable(&self, archive: &Reader, secret: &ArchivedSecret) -> Result<()> {
        let refuse = |reason: String| Err(ArchiveError::SecretNotRemovable { id: secret.id.clone(), reason });
        let [value] = &secret.values[..] else { return Ok(()) };
        let extends_value = |other: &ArchivedSecret| {
            other.confidence > Confidence::Low
                && other.values.iter().any(|longer| {
                    longer != value
                        && longer.contains(value)
                        && longer.len() >= value.len() + MIN_REMAINDER_BYTES
                })
        };
        if let Some(longer) = self.group_findings().find(extends_value) {
            return refuse(format!(
                "it is part of secret {}, which would be left partly visible; remove that one first",
                longer.id
            ));
        }
        let in_directory = Filter::Test(Field::Cwd, Op::Contains, vec![Literal::Text(value.clone())]);
        let mut is_ordinary = !archive.query(&Query { limit: 1, ..Query::every(in_directory) })?.is_empty();
        if secret.confidence == Confidence::Low {
            archive.for_each_occurrence(
                value,
                None,
                |_| true,
                |_, text| is_ordinary |= self.get_redaction().mask_text(text).contains(value),
            )?;
        }
        if is_ordinary {
            return refuse("the same word is also in a directory's name or in ordinary text, which would be overwritten too; rotate it, or `forget` the conversation".into());
        }
        Ok(())
    }

    /// Calls `visit` with each passage in which one of `values` is masked, its text, and the form that it has there.
    fn for_each_masked_occurrence(
        &self,
        archive: &Reader,
        values: &[String],
        mut visit: impl FnMut(&Passage, &str, &str),
    ) -> Result<()> {
        let forms =
            BTreeSet::from_iter(values.iter().flat_map(|value| [value.clone(), encode_for_url(value)]));
        let mut visited = BTreeSet::new();
        for form in &forms {
            archive.for_each_occurrence(
                form,
                None,
                |_| true,
                |passage, text| {
                    // A plain word is a secret only where a rule finds it.
                    let is_masked = || {
                        self.get_redaction().mask_text(text).matches(form).count()
                            < text.matches(form).count()
                    };
                    if is_masked()
                        && visited.insert((
                            passage.conversation.clone(),
                            passage.host.clone(),
                            passage.text_key,
                        ))
                    {
                        visit(passage, text, form);
                    }
                },
            )?;
        }
        Ok(())
    }

    /// Merges the findings of each value.
    fn group_findings(&self) -> impl Iterator<Item = ArchivedSecret> {
        let mut findings =
            Vec::from_iter(self.iter_findings().filter(|(_, _, found)| !found.values.is_empty()));
        findings.sort_by(|(.., a), (.., b)| {
            a.first_ts.unwrap_or(f64::MAX).total_cmp(&b.first_ts.unwrap_or(f64::MAX))
        });
        let mut secrets = BTreeMap::new();
        for (host, conversation, found) in findings {
            let id = format!("{:010x}", found.position_hash >> 24);
            let secret = secrets.entry(&found.values).or_insert_with(|| ArchivedSecret {
                id: id.clone(),
                kind: found.kind.clone(),
                preview: format_preview(&found.values, &found.kind),
                first_seen: None,
                last_seen: None,
                conversations: BTreeSet::new(),
                values: found.values.clone(),
                source_ids: Vec::new(),
                confidence: found.confidence,
            });
            secret.source_ids.push(id);
            secret.confidence = secret.confidence.max(found.confidence);
            secret.add_occurrence(
                conversation.map(|id| format_qualified_id(host, id)),
                found.first_ts,
                found.last_ts,
            );
        }
        secrets.into_values()
    }

    /// Whether `secret` is masked everywhere, or is a password that is a rare word.
    fn is_worth_rotating(&self, archive: &Reader, secret: &ArchivedSecret) -> Result<bool> {
        let value = &secret.values[0];
        Ok(match secret.confidence {
            _ if secret.kind == UNLISTED_KIND => false,
            Confidence::High => true,
            Confidence::Medium => !self.is_ordinary_text(value),
            Confidence::Low if secret.kind == "password" && is_distinctive(value) => {
                !is_widespread(archive, value, &secret.conversations.iter().map(String::as_str).collect())?
            }
            Confidence::Low => false,
        })
    }
}

/// Describes a secret without revealing it: the start of a long one, and its length.
fn format_preview(values: &[String], kind: &str) -> String {
    let char_count = values.iter().map(|value| value.chars().count()).sum::<usize>();
    let is_previewed = char_count >= MIN_PREVIEWED_CHARS && kind != "password";
    let start: String = values[0].chars().take(if is_previewed { PREVIEW_CHARS } else { 0 }).collect();
    format!("{start}… ({char_count} characters)")
}

/// Returns the masked text around the first occurrence of `value` in `text`, on one line.
fn take_masked_excerpt(text: &str, value: &str, redaction: Redaction) -> String {
    let masked = redaction.mask_text(text);
    // Masks change lengths, so the offset is found by masking the text before the value too.
    let before = redaction.mask_text(&text[..text.find(value).unwrap_or(0)]);
    let offset =
        masked.floor_char_boundary(masked.bytes().zip(before.bytes()).take_while(|(a, b)| a == b).count());
    let line_start = masked[..offset].rfind('\n').map_or(0, |end| end + 1);
    let start = masked.ceil_char_boundary(offset.saturating_sub(EXCERPT_CHARS / 2)).max(line_start);
    truncate_to_line(masked[start..].lines().next().unwrap_or(""), EXCERPT_CHARS)
}
