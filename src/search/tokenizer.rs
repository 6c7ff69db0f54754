//! Splits text into the words that search matches, in the same way for passages and for queries.
//!
//! A word is a run of letters and digits, with case and accents folded. In scripts without spaces, each
//! character is a word, so a query of any length is a phrase.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Longer words are truncated to this length.
pub const MAX_WORD_BYTES: usize = 64;
/// Indexed for a passage that has a truncated word, so that a substring search reads that passage.
pub const TRUNCATION_MARKER: &str = "…";

/// Calls `visit` with each folded word and its byte range in `text`.
pub fn for_each_word(text: &str, mut visit: impl FnMut(&str, Range<usize>)) {
    let mut folded = String::new();
    let mut offset = 0;
    while offset < text.len() {
        let rest = &text.as_bytes()[offset..];
        let ascii_chunks_len: usize =
            rest.chunks(32).take_while(|chunk| chunk.is_ascii()).map(<[u8]>::len).sum();
        let mut ascii_len =
            ascii_chunks_len + rest[ascii_chunks_len..].iter().take_while(|byte| byte.is_ascii()).count();
        // The last ASCII word may continue with non-ASCII letters.
        if ascii_len < rest.len() {
            ascii_len -=
                rest[..ascii_len].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        }
        folded.clear();
        if ascii_len > 0 {
            folded.push_str(&text[offset..offset + ascii_len]);
            folded.make_ascii_lowercase();
            for run in iter_ascii_words(folded.as_bytes()) {
                visit(
                    &folded[run.start..run.end.min(run.start + MAX_WORD_BYTES)],
                    offset + run.start..offset + run.end,
                );
            }
            offset += ascii_len;
        } else if let symbols_len @ 1.. = text[offset..].find(|c| !is_symbol(c)).unwrap_or(rest.len()) {
            offset += symbols_len;
        } else {
            let consumed = fold_word(&text[offset..], &mut folded);
            if !folded.is_empty() {
                visit(&folded, offset..offset + consumed);
            }
            offset += consumed;
        }
    }
}

/// Yields the range of each run of letters and digits in `text`, which is lowercase ASCII. Bit masks avoid a
/// mispredicted branch at both ends of every word, which is most of a plain loop's time.
fn iter_ascii_words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // The bits of the words that are not yet yielded, in the 64 bytes from `block_start`.
    let (mut block_start, mut word_bits) = (0, compute_word_bits(text));
    std::iter::from_fn(
        #[inline(always)]
        move || {
            while word_bits == 0 {
                block_start += 64;
                word_bits = compute_word_bits(text.get(block_start..)?);
            }
            let start = block_start + word_bits.trailing_zeros() as usize;
            // Adding the word's lowest bit clears the word, and sets the bit after it.
            let mut carried = word_bits.wrapping_add(word_bits.isolate_lowest_one());
            while carried == 0 {
                block_start += 64;
                word_bits = compute_word_bits(&text[block_start..]);
                carried = word_bits.wrapping_add(1);
            }
            word_bits &= carried;
            Some(start..block_start + carried.trailing_zeros() as usize)
        },
    )
}

/// Returns a bit for each of the first 64 bytes of `text`, which is set for a lowercase letter or a digit.
fn compute_word_bits(text: &[u8]) -> u64 {
    let mut flags = [0u8; 64];
    for (flag, byte) in flags.iter_mut().zip(text) {
        *flag = u8::from(byte.is_ascii_lowercase() | byte.is_ascii_digit());
    }
    let to_bits = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | to_bits(eight))
}

/// Whether `c` is a dash, a quote, an arrow or a box-drawing character. They are common in tool output, and
/// Unicode's tables are slow.
fn is_symbol(c: char) -> bool {
    matches!(c, '\u{2000}'..='\u{206f}' | '\u{2190}'..='\u{245f}' | '\u{2500}'..='\u{2775}')
}

fn is_plain_ideograph(c: char) -> bool {
    matches!(c, '\u{4e00}'..='\u{9fff}')
}

/// Appends to `out` the folded form of the word at the start of `text`, or skips one separator. Returns the
/// number of bytes consumed.
fn fold_word(text: &str, out: &mut String) -> usize {
    let mut is_single_char_word = false;
    for (offset, c) in text.char_indices() {
        // These are neither marks nor decomposable, which takes four slow lookups to find out.
        if is_plain_ideograph(c) {
            if offset > 0 {
                return offset;
            }
            is_single_char_word = true;
            out.push(c);
            continue;
        }
        // Voicing marks and the later parts of a Hangul syllable belong to the character before.
        let attaches = matches!(c, '\u{3099}' | '\u{309a}' | '\u{1160}'..='\u{11ff}');
        if offset > 0
            && !attaches
            && !is_combining_mark(c)
            && (is_single_char_word || is_unspaced_script(c) || !c.is_alphanumeric())
        {
            return offset;
        }
        if offset == 0 && !c.is_alphanumeric() {
            return c.len_utf8();
        }
        is_single_char_word |= is_unspaced_script(c);
        decompose_compatible(c, |part| {
            let is_accent = matches!(part, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}');
            if !is_accent && (part.is_alphanumeric() || is_combining_mark(part)) && out.len() < MAX_WORD_BYTES
            {
                for lower in part.to_lowercase() {
                    push_folded_letter(lower, out);
                }
            }
        });
    }
    text.len()
}

/// Appends `letter` to `out`, folding the letters that Unicode does not decompose, such as `ø` to `o`.
fn push_folded_letter(letter: char, out: &mut String) {
    match letter {
        'ß' => out.push_str("ss"),
        'ς' => out.push('σ'),
        'ø' => out.push('o'),
        'ł' => out.push('l'),
        'đ' => out.push('d'),
        'ı' => out.push('i'),
        _ => out.push(letter),
    }
}

/// Whether `c` is in a script that is indexed one character at a time, such as Chinese, Japanese, Korean or
/// Thai.
fn is_unspaced_script(c: char) -> bool {
    matches!(c as u32, 0xe00..=0xeff | 0x1000..=0x109f | 0x1100..=0x11ff | 0x1780..=0x17ff | 0x2e80..=0x9fff
        | 0xac00..=0xd7ff | 0xf900..=0xfaff | 0xff66..=0xffdc | 0x20000..=0x3ffff)
}

/// Quickly rejects, by first byte and length, most words that are not in a small set.
#[derive(Debug)]
pub struct WordPrefilter([u64; 256]);

impl WordPrefilter {
    /// Creates a filter that accepts `words`, and every word that starts with one of `prefixes`.
    pub fn new<'a>(
        words: impl Iterator<Item = &'a String>,
        prefixes: impl Iterator<Item = &'a String>,
    ) -> Self {
        let mut lengths = [0; 256];
        for word in words {
            lengths[usize::from(word.as_bytes()[0])] |= 1 << (word.len() % 64);
        }
        for prefix in prefixes {
            lengths[usize::from(prefix.as_bytes()[0])] = u64::MAX;
        }
        Self(lengths)
    }

    /// Returns `false` only if the non-empty `word` is not in the set.
    pub fn may_contain(&self, word: &str) -> bool {
        self.0[usize::from(word.as_bytes()[0])] & 1 << (word.len() % 64) != 0
    }
}

/// Yields the byte ranges of the parts of `word` if it is a `camelCase` name, and nothing otherwise.
pub fn split_camel_case(word: &str) -> impl Iterator<Item = Range<usize>> {
    let (mut upper_bits, mut lower_bits) = (0u64, 0u64);
    if word.len() <= MAX_WORD_BYTES && word.is_ascii() {
        for byte in word.bytes().rev() {
            upper_bits = upper_bits << 1 | u64::from(byte.is_ascii_uppercase());
            lower_bits = lower_bits << 1 | u64::from(byte.is_ascii_lowercase());
        }
    }
    // `HTTPServer` has two parts, and `URLs` one.
    let mut start_bits = upper_bits & !1 & (!(upper_bits << 1) | lower_bits >> 1 & lower_bits >> 2);
    let mut start = if start_bits == 0 { word.len() } else { 0 };
    std::iter::from_fn(move || {
        while start < word.len() {
            let end = word.len().min(start_bits.trailing_zeros() as usize);
            start_bits &= start_bits.wrapping_sub(1);
            let part = std::mem::replace(&mut start, end)..end;
            if part.len() >= 2 {
                return Some(part);
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn symbols_are_not_alphanumeric() {
        assert!(!(char::MIN..=char::MAX).any(|c| super::is_symbol(c) && c.is_alphanumeric()));
    }

    #[test]
    fn ascii_words_may_start_and_end_at_any_offset() {
        for start in 0..130 {
            for len in [1, 2, 63, 64, 65, 128, 200] {
                for suffix in ["", " b"] {
                    let text = format!("{}{}{suffix}", " ".repeat(start), "a".repeat(len));
                    let ranges = [start..start + len, start + len + 1..start + len + 2];
                    let words: Vec<_> = super::iter_ascii_words(text.as_bytes()).collect();
                    assert_eq!(words, ranges[..1 + suffix.len() / 2]);
                }
            }
        }
    }

    #[test]
    fn names_are_split_where_their_case_changes() {
        let parts =
            |word: &'static str| super::split_camel_case(word).map(|part| &word[part]).collect::<Vec<_>>();
        assert_eq!(parts("parseHTTPHeader"), ["parse", "HTTP", "Header"]);
        assert_eq!(parts("utf8DecodeX"), ["utf8", "Decode"]);
        assert!(["Plain", "URLs", "LOUD", "élanVital", ""].into_iter().all(|word| parts(word).is_empty()));
    }
}
