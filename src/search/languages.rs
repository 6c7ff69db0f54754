//! The inflections of words in languages other than English.
//!
//! A query does not name its language, and a stemmer for the wrong one joins unrelated words: Swedish takes
//! `planet` for a form of `plan`. So the script, or the function words in the passages, must confirm it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

use super::dictionary::{Dictionary, WordPattern};
use super::postings::{Postings, intersect_postings, merge_postings};
use super::tokenizer::for_each_word;
use crate::error::Result;

/// A word in at most this many passages gives no evidence of its language, so every language is tried.
const MAX_RARE_POSTINGS: usize = 16;
/// A more frequent word is in a language if one in this many of its passages has a probe word of it.
const MAX_PASSAGES_PER_PROBE: usize = 25;
/// How many of a language's function words are probe words.
const PROBE_WORD_COUNT: usize = 2;
const MIN_STEM_CHARS: usize = 3;
/// Words that share a stem of this length are related in any language.
const MIN_UNAMBIGUOUS_STEM_CHARS: usize = 7;
const MAX_SUFFIX_CHARS: usize = 10;
const ARABIC_ARTICLE: &str = "ال";

struct Language {
    algorithm: Algorithm,
    /// Common words, folded, that are rare in English and in code. Empty if the script identifies the language.
    function_words: &'static str,
    /// Suffixes whose accents the stemmer needs, since the index has none.
    accented_suffixes: &'static str,
}

const fn define(
    algorithm: Algorithm,
    function_words: &'static str,
    accented_suffixes: &'static str,
) -> Language {
    Language { algorithm, function_words, accented_suffixes }
}

static LATIN_SCRIPT_LANGUAGES: [Language; 13] = [
    define(
        Algorithm::German,
        "und nicht der die das ist ein eine den dem mit von zu fur bitte wird sind",
        "",
    ),
    define(
        Algorithm::French,
        "les est le la des une et du dans pour avec sur pas que sont ces",
        "é ée ées és ité ités ère ères èrent",
    ),
    define(
        Algorithm::Spanish,
        "que los el la las una del por para con y se esta",
        "ción ía ías ían ió ó é í ará arán",
    ),
    define(
        Algorithm::Portuguese,
        "nao uma que um da dos das para em foi esta sao",
        "ção ções ão ões ência ências ável áveis",
    ),
    define(Algorithm::Italian, "che della il la di una per gli le sono nel dei", "ità erà erò ò"),
    define(Algorithm::Dutch, "het een de van niet zijn voor met dat naar", ""),
    define(Algorithm::Swedish, "och att inte det som ar pa med ett till", ""),
    define(Algorithm::Danish, "og ikke det som er pa med til af", ""),
    define(Algorithm::Norwegian, "og ikke det som er pa med til av", ""),
    define(Algorithm::Finnish, "ja ei etta ovat oli tama kun mutta miksi", "ssä stä llä ltä ä"),
    define(Algorithm::Hungarian, "az hogy nem egy meg van miert", "ból ből ról ről ért át ét ák ék"),
    define(Algorithm::Romanian, "este pentru si nu cu din sunt", "ă ează"),
    define(Algorithm::Turkish, "bir icin ve bu ile degil neden", "ı ını ları ların ında ından"),
];
static RUSSIAN: Language = define(Algorithm::Russian, "", "ый ий ой ей ай яй уй ией айте яйте уйте ейте");
static GREEK: Language = define(Algorithm::Greek, "", "");
static ARABIC: Language = define(Algorithm::Arabic, "", "");
static TAMIL: Language = define(Algorithm::Tamil, "", "");

impl Language {
    /// Returns the stems of the folded `word`: its own, and those with the accents of its suffix restored.
    fn list_stems(&self, word: &str) -> Vec<String> {
        let stemmer = Stemmer::create(self.algorithm);
        let restored = self
            .accented_suffixes
            .split_whitespace()
            .filter_map(|suffix| Some(word.strip_suffix(&fold_text(suffix))?.to_owned() + suffix));
        let stems = restored.chain([word.to_owned()]).map(|word| fold_text(&stemmer.stem(&word)));
        stems.filter(|stem| stem.chars().count() >= MIN_STEM_CHARS).collect()
    }
}

fn fold_text(text: &str) -> String {
    let mut folded = String::new();
    for_each_word(text, |word, _| folded.push_str(word));
    folded
}

/// Finds the inflections of a query's words, and caches the postings of function words.
#[derive(Debug, Default)]
pub struct InflectionFinder {
    postings_by_word: HashMap<&'static str, Postings>,
}

impl InflectionFinder {
    /// Returns the indexed inflections of the folded `word`, which occurs in `postings`. `has_accents` is set
    /// if it was typed with letters that English lacks.
    pub fn find_inflections(
        &mut self,
        dictionary: &impl Dictionary,
        word: &str,
        has_accents: bool,
        postings: &Postings,
    ) -> Result<BTreeSet<String>> {
        let mut inflections = BTreeSet::new();
        if word.chars().any(char::is_numeric) {
            return Ok(inflections);
        }
        let mut words_by_stem: HashMap<String, BTreeSet<String>> = HashMap::default();
        for language in self.list_languages(dictionary, word, has_accents, postings)? {
            for stem in language.list_stems(word) {
                if !words_by_stem.contains_key(&stem) {
                    words_by_stem.insert(stem.clone(), list_words_with_stem(dictionary, &stem)?);
                }
                let is_certain = has_accents || stem.chars().count() >= MIN_UNAMBIGUOUS_STEM_CHARS;
                for form in &words_by_stem[&stem] {
                    if form == word
                        || inflections.contains(form)
                        || !language.list_stems(form).contains(&stem)
                    {
                        continue;
                    }
                    if is_certain || self.is_used_in(dictionary, form, language)? {
                        inflections.insert(form.clone());
                    }
                }
            }
        }
        Ok(inflections)
    }

    /// Returns the languages that `word`, which occurs in `postings`, may be in.
    fn list_languages(
        &mut self,
        dictionary: &impl Dictionary,
        word: &str,
        has_accents: bool,
        postings: &Postings,
    ) -> Result<Vec<&'static Language>> {
        match word.chars().next() {
            Some('a'..='z' | 'æ' | 'œ') => {}
            Some('\u{370}'..='\u{3ff}') => return Ok(vec![&GREEK]),
            Some('\u{400}'..='\u{4ff}') => return Ok(vec![&RUSSIAN]),
            Some('\u{600}'..='\u{6ff}') => return Ok(vec![&ARABIC]),
            Some('\u{b80}'..='\u{bff}') => return Ok(vec![&TAMIL]),
            _ => return Ok(Vec::new()),
        }
        let mut languages = Vec::new();
        for language in &LATIN_SCRIPT_LANGUAGES {
            let probe_words = language.function_words.split(' ').take(PROBE_WORD_COUNT);
            if has_accents
                || postings.len() <= MAX_RARE_POSTINGS
                || self.has_function_words(dictionary, postings, probe_words)?
            {
                languages.push(language);
            }
        }
        Ok(languages)
    }

    /// Whether the passages with `word` are in `language`.
    fn is_used_in(&mut self, dictionary: &impl Dictionary, word: &str, language: &Language) -> Result<bool> {
        let postings = dictionary.find_postings(WordPattern::Exact(word))?;
        Ok(language.function_words.is_empty()
            || !postings.is_empty()
                && self.has_function_words(dictionary, &postings, language.function_words.split(' '))?)
    }

    /// Whether at least one in [`MAX_PASSAGES_PER_PROBE`] of `postings` has any of `function_words`.
    fn has_function_words(
        &mut self,
        dictionary: &impl Dictionary,
        postings: &Postings,
        function_words: impl Iterator<Item = &'static str>,
    ) -> Result<bool> {
        let mut shared = Postings::new();
        for word in function_words {
            if !self.postings_by_word.contains_key(word) {
                self.postings_by_word.insert(word, dictionary.find_postings(WordPattern::Exact(word))?);
            }
            shared.extend(&self.postings_by_word[word]);
        }
        if shared.len() * MAX_PASSAGES_PER_PROBE < postings.len() {
            return Ok(false);
        }
        let mut shared = merge_postings(shared);
        intersect_postings(&mut shared, postings);
        Ok(shared.len() * MAX_PASSAGES_PER_PROBE >= postings.len())
    }
}

/// Returns the indexed words that may have `stem`: those that start with it, and have a suffix of letters.
fn list_words_with_stem(dictionary: &impl Dictionary, stem: &str) -> Result<BTreeSet<String>> {
    // A final `i` may stand for a `y`, as in `deploi` for `deployer`.
    let stem = stem.strip_suffix('i').filter(|rest| rest.ends_with(['a', 'e', 'o', 'u'])).unwrap_or(stem);
    let mut prefixes = vec![stem.to_owned()];
    if stem.starts_with(|c| ('\u{600}'..='\u{6ff}').contains(&c)) {
        prefixes.push(format!("{ARABIC_ARTICLE}{stem}"));
    }
    let max_suffix_chars = MAX_SUFFIX_CHARS.min(stem.chars().count() + 1);
    let mut words = BTreeSet::new();
    for prefix in &prefixes {
        dictionary.find_postings_where(WordPattern::Prefix(prefix), &mut |word| {
            let suffix = &word[prefix.len()..];
            if suffix.chars().count() <= max_suffix_chars && !suffix.contains(char::is_numeric) {
                words.insert(word.to_owned());
            }
            false
        })?;
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stemmers_accept_words_of_mixed_scripts() {
        let letters = ["a", "s", "æ", "α", "σ", "ουμε", "ιζα", "и", "ال", "ة", "கள்", "𐐨"];
        for language in LATIN_SCRIPT_LANGUAGES.iter().chain([&RUSSIAN, &GREEK, &ARABIC, &TAMIL]) {
            for index in 0..letters.len().pow(3) {
                let word: String =
                    (0..3).map(|digit| letters[index / letters.len().pow(digit) % letters.len()]).collect();
                assert!(language.list_stems(&word).iter().all(|stem| !stem.is_empty()), "{word}");
            }
        }
    }
}
