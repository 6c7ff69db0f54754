//! The word lists in `words.txt`, and the splitting of identifiers into words.

use std::sync::LazyLock;

use foldhash::HashMap;

/// A section of `words.txt`.
#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum WordList {
    PasswordName,
    /// These name a password only as a whole word.
    ShortPasswordName,
    KeyName,
    HintName,
    /// Words that make a following `key` a secret key.
    KeyQualifier,
    /// Words that name something other than a secret: `token_url`, `cache_key`.
    Metadata,
    /// After a secret name, these do not change its meaning.
    NeutralSuffix,
    /// Words that code and prose have in the position of a value.
    Keyword,
    Placeholder,
    /// Words that indicate a sentence.
    Stop,
    /// Numbers that are part of technical terms.
    Number,
    /// Parts of commands that print a secret, whatever their arguments.
    Generator,
    /// Words of commands that print what their arguments name.
    Reader,
    /// Words of commands that print names, counts or checksums.
    Lister,
    /// Words of functions that fetch a secret by its name.
    Getter,
    /// Words of a request for a value.
    Request,
    /// Fields that hold a value which another field names.
    ValueField,
    Consumer,
    Common,
}

const MAX_WORD_BYTES: usize = 24;

static ENTRIES: LazyLock<Vec<(WordList, &str)>> = LazyLock::new(|| {
    let mut entries = Vec::new();
    let mut list = WordList::Common;
    for line in iter_data_lines(include_str!("words.txt")) {
        match line.strip_circumfix('[', ']') {
            Some(name) => list = name.parse().expect("the name of a word list"),
            None => entries.extend(line.split(' ').map(|word| (list, word))),
        }
    }
    entries
});

/// For each word, a bit set of its lists.
static LISTS_BY_WORD: LazyLock<HashMap<&[u8], u32>> = LazyLock::new(|| {
    let mut lists = HashMap::default();
    for (list, word) in ENTRIES.iter() {
        *lists.entry(word.as_bytes()).or_default() |= 1 << *list as u32;
    }
    lists
});

/// Iterates over the lines of a data file, without comments and empty lines.
pub fn iter_data_lines(data: &str) -> impl Iterator<Item = &str> {
    data.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

impl WordList {
    /// Whether the list has `word`, ignoring ASCII case.
    pub fn contains(self, word: &str) -> bool {
        is_in_any_list(word, &[self])
    }

    pub fn iter(self) -> impl Iterator<Item = String> {
        ENTRIES.iter().filter(move |(list, _)| *list == self).map(|(_, word)| word.replace('␣', " "))
    }
}

/// Whether one of `lists` has `word`, ignoring ASCII case.
pub fn is_in_any_list(word: &str, lists: &[WordList]) -> bool {
    let mut buffer = [0; MAX_WORD_BYTES];
    let Some(lowercase) = buffer.get_mut(..word.len()) else { return false };
    lowercase.copy_from_slice(word.as_bytes());
    lowercase.make_ascii_lowercase();
    LISTS_BY_WORD.get(&*lowercase).is_some_and(|bits| lists.iter().any(|list| bits >> *list as u32 & 1 == 1))
}

/// Whether `word` is, or is an inflection of, a word that programs are commonly made of.
pub fn is_common_word(word: &str) -> bool {
    use WordList::*;
    let is_listed = |stem: &str| {
        is_in_any_list(stem, &[Common, Keyword, Metadata, PasswordName, ShortPasswordName, KeyName, HintName])
    };
    let is_inflection =
        |suffix: &&str| word.strip_suffix(suffix).is_some_and(|stem| stem.len() > 2 && is_listed(stem));
    is_listed(word)
        || word.strip_suffix("ing").is_some_and(|stem| is_listed(&format!("{stem}e")))
        || ["s", "es", "d", "ed", "ing", "r", "er", "ly"].iter().any(is_inflection)
}

/// Whether a word of an identifier begins or ends at `offset`.
pub fn is_word_boundary(text: &str, offset: usize) -> bool {
    let (before, after) = text.as_bytes().split_at(offset);
    let (Some(last), Some(next)) = (before.last(), after.first()) else { return true };
    let is_same_class = last.is_ascii_alphabetic() && next.is_ascii_alphabetic()
        || last.is_ascii_digit() && next.is_ascii_digit();
    let starts_capitalized_word = next.is_ascii_uppercase()
        && (last.is_ascii_lowercase() || after.get(1).is_some_and(u8::is_ascii_lowercase));
    !is_same_class || starts_capitalized_word
}

/// Iterates over the runs of ASCII letters and digits in `text`.
pub fn split_runs(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| !run.is_empty())
}

/// Splits `name` into words and numbers: `parseHTTPToken2` has four.
pub fn split_identifier(name: &str) -> impl Iterator<Item = &str> {
    split_runs(name).flat_map(|mut run| {
        std::iter::from_fn(move || {
            let (word, rest) = run.split_at((1..=run.len()).find(|offset| is_word_boundary(run, *offset))?);
            run = rest;
            Some(word)
        })
    })
}
