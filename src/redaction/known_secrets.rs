//! The values that are masked wherever they occur.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::{HashMap, HashSet};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::detection::{is_line_padding, is_secret_like};

/// A shorter value would match by chance.
const PREFIX_BYTES: usize = 6;
/// A part of a secret that is at least this long is masked, even if the rest does not follow.
const MIN_PART_BYTES: usize = 20;
/// Bounds the work at each offset of a text.
const MAX_FORM_BYTES: usize = 4096;
const TITLE_SEPARATOR: &str = " · ";
const ENCODED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The secrets found so far, for [`Redaction::Remembering`](super::Redaction::Remembering). Clones share
/// them.
#[derive(Clone, Default)]
pub struct KnownSecrets(Arc<RwLock<Forms>>);

#[derive(Default)]
struct Forms {
    /// Each secret, as it is and in its encodings.
    sorted: BTreeSet<Box<[u8]>>,
    prefixes: HashSet<[u8; PREFIX_BYTES]>,
    /// A Bloom filter of `prefixes` with one hash. Nearly every offset in a text fails this test.
    prefix_filter: Vec<bool>,
    /// The plain words that are masked only in one short text, such as a command's output, by that text.
    words_by_text: HashMap<String, BTreeSet<String>>,
}

/// Returns the index of `prefix` in [`Forms::prefix_filter`].
fn hash_prefix(prefix: &[u8; PREFIX_BYTES]) -> usize {
    let start = u32::from_le_bytes([prefix[0], prefix[1], prefix[2], prefix[3]]);
    let end = u32::from_le_bytes([prefix[2], prefix[3], prefix[4], prefix[5]]);
    ((start ^ end.rotate_left(11)).wrapping_mul(0x9e37_79b1) >> 16) as usize
}

pub(super) fn encode_for_url(secret: &str) -> String {
    utf8_percent_encode(secret, ENCODED_IN_URLS).to_string()
}

fn count_common_bytes(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl KnownSecrets {
    /// Adds `secret`, also in its JSON-escaped and URL-encoded forms.
    pub(super) fn add_secret(&self, secret: &str) {
        let escaped = secret.replace('\\', r"\\").replace('"', "\\\"");
        let encoded = encode_for_url(secret);
        let escape_unit =
            |unit: u16| if unit < 0x80 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
        let ascii_only: String = escaped.encode_utf16().map(escape_unit).collect();
        let mut forms = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for form in [secret, secret.trim_end_matches('='), &escaped, &ascii_only, &encoded] {
            form.as_bytes().chunks(MAX_FORM_BYTES).for_each(|chunk| forms.insert(chunk));
        }
        // A line break within the first bytes of a token leaves no prefix to find it by.
        for start in
            (1..PREFIX_BYTES).filter(|start| (start + MIN_PART_BYTES..MAX_FORM_BYTES).contains(&secret.len()))
        {
            forms.insert(&secret.as_bytes()[start..]);
        }
    }

    /// Adds `word`, to be masked only in `text`.
    pub(super) fn add_word_in_text(&self, word: &str, text: &str) {
        let mut forms = self.0.write().unwrap_or_else(PoisonError::into_inner);
        forms.words_by_text.entry(text.trim().into()).or_default().insert(word.into());
    }

    /// Returns the spans of the known secrets in `text`, also where they are truncated or wrapped.
    pub(super) fn find_occurrences(&self, text: &str) -> Vec<Range<usize>> {
        let forms = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let mut spans = Vec::new();
        if text.len() < MAX_FORM_BYTES && !forms.words_by_text.is_empty() {
            // A title can join two prompts.
            let parts = text.split(TITLE_SEPARATOR).chain([text]);
            for word in parts.filter_map(|part| forms.words_by_text.get(part.trim())).flatten() {
                spans.extend(text.match_indices(word).map(|(start, _)| start..start + word.len()));
            }
        }
        if forms.sorted.is_empty() {
            return spans;
        }
        let mut matched_until = 0;
        for (start, prefix) in text.as_bytes().array_windows().enumerate() {
            if forms.prefix_filter[hash_prefix(prefix)]
                && start + PREFIX_BYTES > matched_until
                && forms.prefixes.contains(prefix)
                && let Some(end) = forms.match_at(text, start)
            {
                matched_until = text.ceil_char_boundary(end);
                spans.push(text.floor_char_boundary(start)..matched_until);
            }
        }
        spans
    }
}

impl Forms {
    fn insert(&mut self, form: &[u8]) {
        let Some(prefix) = form.first_chunk() else { return };
        self.prefix_filter.resize(1 << 16, false);
        self.prefix_filter[hash_prefix(prefix)] = true;
        self.prefixes.insert(*prefix);
        self.sorted.insert(form.into());
    }

    /// Returns the end offset of the secret, or the telling part of one, that starts at `start` in `text`.
    fn match_at(&self, text: &str, start: usize) -> Option<usize> {
        let mut candidate = Vec::new();
        // The offset in `text` after each line of `candidate`, and the length of `candidate` there.
        let mut line_ends = Vec::new();
        let mut offset = start;
        loop {
            let rest = &text.as_bytes()[offset..text.len().min(offset + MAX_FORM_BYTES)];
            let previous_len = candidate.len();
            candidate.extend_from_slice(rest);
            let common_len = self.find_longest_common_prefix(&candidate);
            candidate.truncate(common_len);
            if common_len <= previous_len {
                break;
            }
            offset += common_len - previous_len;
            line_ends.push((offset, common_len));
            let Some(after) = text.get(offset..) else { break };
            let gap = &after[..after.len() - after.trim_start_matches(is_line_padding).len()];
            if !gap.contains('\n') {
                break;
            }
            offset += gap.len();
        }
        let &(end, _) = line_ends.last()?;
        let is_truncated = text
            .get(end..)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('…') || rest.starts_with("..."));
        if (is_truncated || candidate.len() >= MIN_PART_BYTES)
            && is_secret_like(&String::from_utf8_lossy(&candidate))
            && !self.is_shared_header(&candidate)
        {
            return Some(end);
        }
        let secret_len = self.find_longest_form(&candidate)?;
        let (line_end, len_there) = line_ends.into_iter().find(|(_, len)| *len >= secret_len)?;
        Some(line_end - (len_there - secret_len))
    }

    /// Whether `part` is only the header of a JSON Web Token, which every such token shares.
    fn is_shared_header(&self, part: &[u8]) -> bool {
        let is_header = memchr::memmem::find(part, b"hbGciOi").is_some();
        is_header && part.iter().filter(|byte| **byte == b'.').count() < 2 && !self.sorted.contains(part)
    }

    /// Returns the length of the longest prefix that `bytes` shares with any form.
    fn find_longest_common_prefix(&self, bytes: &[u8]) -> usize {
        let previous = self.sorted.range::<[u8], _>((Unbounded, Included(bytes))).next_back();
        let next = self.sorted.range::<[u8], _>((Excluded(bytes), Unbounded)).next();
        previous.into_iter().chain(next).map(|form| count_common_bytes(form, bytes)).max().unwrap_or(0)
    }

    /// Returns the length of the longest form that `bytes` starts with.
    fn find_longest_form(&self, mut bytes: &[u8]) -> Option<usize> {
        loop {
            let previous = self.sorted.range::<[u8], _>((Unbounded, Included(bytes))).next_back()?;
            if bytes.starts_with(previous) {
                return Some(previous.len());
            }
            bytes = &bytes[..count_common_bytes(previous, bytes)];
        }
    }
}
