//! English inflections, and function words (stop words).

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

use super::dictionary::WordPattern;

/// Articles, pronouns, auxiliaries, prepositions, conjunctions, and the fragments of contractions.
const FUNCTION_WORDS: &str = "a about above after again against all already also although am an and any are aren as \
    at be because been before being below between both but by can cannot could couldn d did didn do does doesn doing \
    don down during each either else ever every few for from further had hadn has hasn have haven having he her here \
    hers herself him himself his how i if in instead into is isn it its itself just ll m may me might more most must \
    my myself neither never no nor not now of off on once only or other otherwise ought our ours ourselves out over \
    own per rather re s same shall she should shouldn since so some still such t than that the their theirs them \
    themselves then there these they this those though through to too under unless until up upon us ve very via was \
    wasn we were weren what when where whether which while who whom whose why will with within without would wouldn \
    yet you your yours yourself";

/// Irregular inflections, which share no stem. Omits those that usually mean something else, such as `bit`.
const IRREGULAR_FORMS: &str = "become became,begin began begun,break broke broken,bring brought,build built,buy bought,\
    catch caught,child children,choose chose chosen,come came,draw drew drawn,drive drove driven,eat ate eaten,\
    fall fell fallen,feel felt,find found,fly flew flown,forget forgot forgotten,freeze froze frozen,get got gotten,\
    give gave given,go goes went gone,grow grew grown,hang hung,hear heard,hide hid hidden,hold held,index indices,\
    keep kept,know knew known,lose lost,make made,mean meant,meet met,override overrode overridden,\
    overwrite overwrote overwritten,pay paid,rebuild rebuilt,rerun reran,rewrite rewrote rewritten,run ran,say said,\
    see saw seen,sell sold,send sent,show shown,sleep slept,speak spoke spoken,spend spent,stand stood,stick stuck,\
    take took taken,teach taught,tell told,think thought,throw threw thrown,understand understood,undo undid undone,\
    win won,write wrote written";

pub fn is_function_word(word: &str) -> bool {
    FUNCTION_WORDS.split(' ').any(|listed| listed == word)
}

fn stem_word(word: &str) -> Cow<'_, str> {
    Stemmer::create(Algorithm::English).stem(word)
}

/// The inflections of a word. The index stores words unstemmed, and a search finds inflections among the
/// words with the same prefix, so ingest does no stemming.
pub struct WordForms<'a> {
    word: &'a str,
    stem_groups: Vec<StemGroup>,
}

impl<'a> WordForms<'a> {
    pub fn new(word: &'a str) -> Self {
        let mut stem_groups = Vec::new();
        if word.len() > 1 && is_ascii_lowercase_word(word) {
            let regular = StemGroup::new(word);
            let irregular =
                IRREGULAR_FORMS.split(',').find(|forms| forms.split(' ').any(|form| regular.contains(form)));
            if let Some(forms) = irregular {
                stem_groups.extend(forms.split(' ').map(StemGroup::new));
            }
            stem_groups.push(regular);
        }
        Self { word, stem_groups }
    }

    /// Returns disjoint index patterns that cover every inflection, and every completion if `is_unfinished`.
    pub fn to_patterns(&self, is_unfinished: bool) -> Vec<WordPattern<'_>> {
        let mut prefixes: Vec<&str> = self.stem_groups.iter().map(|group| &*group.prefix).collect();
        if is_unfinished {
            prefixes.push(self.word);
        }
        prefixes.sort_unstable();
        prefixes.dedup_by(|longer, shorter| longer.starts_with(*shorter));
        if prefixes.is_empty() {
            vec![WordPattern::Exact(self.word)]
        } else {
            prefixes.into_iter().map(WordPattern::Prefix).collect()
        }
    }

    /// A fast test without stemming. Returns `false` only if `word` is not an inflection.
    pub fn may_contain(&self, word: &str) -> bool {
        word == self.word || self.stem_groups.iter().any(|group| group.may_contain(word))
    }

    /// Whether `word` is this word or one of its inflections.
    pub fn contains(&self, word: &str) -> bool {
        word == self.word || self.stem_groups.iter().any(|group| group.contains(word))
    }
}

fn is_ascii_lowercase_word(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// The words that share a stem.
struct StemGroup {
    prefix: String,
    stem: String,
}

impl StemGroup {
    /// Creates the group of the words that have the same stem as `word`.
    fn new(word: &str) -> Self {
        let stem = stem_word(word).into_owned();
        // The stem's last letter may not be in the word, as in `happi` for `happy` and `hope` for `hoping`.
        let literal_part = stem
            .strip_suffix(['e', 'i'])
            .filter(|rest| rest.len() > 1 && !rest.ends_with('e'))
            .unwrap_or(&stem);
        let prefix =
            word.chars().zip(literal_part.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
        Self { prefix, stem }
    }

    /// Whether `word` is the group's prefix plus a suffix of plausible length. Only a long stem takes a long
    /// suffix.
    fn may_contain(&self, word: &str) -> bool {
        word.strip_prefix(&self.prefix)
            .is_some_and(|suffix| suffix.len() <= self.stem.len() + 2 && is_ascii_lowercase_word(suffix))
    }

    /// Whether `word` has this group's stem.
    fn contains(&self, word: &str) -> bool {
        self.may_contain(word) && stem_word(word) == self.stem
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn inflections_match_and_similar_words_do_not() {
        let is_inflection = |typed, word| super::WordForms::new(typed).contains(word);
        for (a, b) in
            [("hope", "hoping"), ("retries", "retry"), ("running", "ran"), ("use", "using"), ("ёлка", "ёлка")]
        {
            assert!(is_inflection(a, b) && is_inflection(b, a), "{a} {b}");
        }
        assert!(
            !is_inflection("hope", "hopping")
                && !is_inflection("use", "user")
                && !is_inflection("e050", "e0502")
        );
    }
}
