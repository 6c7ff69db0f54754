//! Splits Chinese and Japanese query text, which has no spaces, into terms. The word index serves as the
//! dictionary.

use super::dictionary::Dictionary;
use super::phrase::{self, Phrase};
use super::postings::Postings;
use crate::error::Result;

/// Most Chinese words have two characters.
const HAN_GRAM_LEN: usize = 2;
/// Katakana has few characters, so a shorter sequence is in too many words.
const KATAKANA_GRAM_LEN: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Han,
    Hiragana,
    Katakana,
    Other,
}

/// Returns the script of `word`, which the tokenizer has folded.
fn get_script(word: &str) -> Script {
    match word.chars().next().map_or(0, u32::from) {
        0x3040..=0x309f => Script::Hiragana,
        0x30a0..=0x30ff => Script::Katakana,
        0x3005..=0x3007 | 0x3400..=0x9fff | 0x20000..=0x3ffff => Script::Han,
        _ => Script::Other,
    }
}

/// A part of a phrase that is searched on its own.
pub enum Piece {
    /// A word in a script with spaces, such as a name in Latin letters.
    Word(String),
    /// A sequence of characters, and the passages that may have it.
    Characters(Phrase, Postings),
}

/// Whether `phrase` is Chinese or Japanese text that may be several words.
pub fn may_have_several_words(phrase: &Phrase) -> bool {
    let scripts = || phrase.words.iter().map(|word| get_script(word));
    !phrase.is_literal()
        && scripts().any(|script| matches!(script, Script::Han | Script::Katakana))
        && (phrase.words.len() >= 2 * HAN_GRAM_LEN || scripts().any(|script| script == Script::Other))
}

/// Splits `phrase` where its script changes, and each long run of Han characters into overlapping pairs. Omits
/// hiragana, which is mostly particles and inflections. Returns at most `max_count` pieces.
pub fn split_phrase(phrase: &Phrase, dictionary: &impl Dictionary, max_count: usize) -> Result<Vec<Piece>> {
    let look_up = |words: &[String]| -> Result<(Phrase, Postings)> {
        let piece = Phrase { words: words.into(), typed_text: words.concat(), ..Phrase::default() };
        let postings = phrase::find_candidates(dictionary, std::slice::from_ref(&piece), None)?;
        Ok((piece, postings.unwrap_or_default()))
    };
    let mut pieces = Vec::new();
    for run in phrase.words.chunk_by(|a, b| get_script(a) == get_script(b)) {
        if pieces.len() >= max_count {
            break;
        }
        let gram_len = match get_script(&run[0]) {
            Script::Hiragana => continue,
            Script::Other => {
                pieces.extend(run.iter().cloned().map(Piece::Word));
                continue;
            }
            Script::Han if run.len() >= 2 * HAN_GRAM_LEN => HAN_GRAM_LEN,
            Script::Katakana if run.len() >= 2 * KATAKANA_GRAM_LEN && look_up(run)?.1.is_empty() => {
                KATAKANA_GRAM_LEN
            }
            _ => run.len(),
        };
        let grams = run.windows(gram_len).take(max_count).map(look_up).collect::<Result<Vec<_>>>()?;
        let is_found: Vec<bool> = grams.iter().map(|(_, postings)| !postings.is_empty()).collect();
        for (index, (gram, postings)) in grams.into_iter().enumerate() {
            // A sequence that is not in the archive, and overlaps one that is, spans a word boundary.
            let overlapping = index.saturating_sub(gram_len - 1)..is_found.len().min(index + gram_len);
            if is_found[index] || !is_found[overlapping].contains(&true) {
                pieces.push(Piece::Characters(gram, postings));
            }
        }
    }
    pieces.truncate(max_count);
    Ok(pieces)
}
