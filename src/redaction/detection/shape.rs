//! Classifies a value by its characters alone. Each rule then requires a least [`Shape`].

use super::words::{WordList, is_common_word, is_in_any_list, split_identifier, split_runs};

/// How much a value resembles a secret, least first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Shape {
    /// Not a value at all: a variable, an expression, a path, a sentence, `<your-key>`.
    Placeholder,
    /// Made of common words and small numbers: `access_token`, `sha256`, `claude-opus-4-6`.
    Ordinary,
    /// Has an uncommon word, or is a number: `marmalade`, `Summer.Rain`, `482913`.
    Word,
    /// Three or more words, mostly uncommon: `purple-otter-juggles-figs`.
    Phrase,
    /// Hexadecimal digits, or a UUID. Checksums and ids have this shape too.
    Hash,
    /// Letters with digits or symbols, as people choose them: `hunter2`, `V!olet#Kiln`.
    Password,
    Random,
}

const MIN_VALUE_BYTES: usize = 4;
pub const PASSWORD_SYMBOLS: [char; 8] = ['!', '@', '#', '$', '%', '^', '&', '*'];
/// The starts of variables, templates, masks and paths.
const PLACEHOLDER_PREFIXES: [&str; 20] = [
    "${",
    "$(",
    "[redacted:",
    "%s",
    "%(",
    "#{",
    "{{",
    "$env:",
    "•",
    "@/",
    "**",
    "...",
    "…",
    "~/",
    "./",
    "../",
    "--",
    "ENC[",
    "/^",
    "\\$",
];
/// The starts of random-looking values that are ids or checksums.
const ID_PREFIXES: [&str; 10] =
    ["toolu_", "tooluse_", "msg_", "req_", "call_", "sha256", "sha512-", "SHA256:", "h1:", "AAAA"];

/// Parts of regular expressions, format strings, Markdown, shell expansions and encoded paths.
const CODE_FRAGMENTS: &[&str] = &[
    r"\w",
    r"\d",
    r"\s",
    r"\|",
    ".*",
    "_*",
    "]+",
    "]*",
    "]{",
    "=%",
    "%s",
    "%v",
    "%w",
    "](",
    "**",
    ":-",
    "=$",
    "%2F",
    "&lt",
    "&gt",
    "&amp",
    "&#",
    "/$",
    "/#",
    ".#",
    "#L",
    "@localhost",
];

/// Returns the shape of `value`.
pub fn classify_value(value: &str) -> Shape {
    if value.len() < MIN_VALUE_BYTES || is_placeholder(value) {
        return Shape::Placeholder;
    }
    if is_hash(value) {
        return if value.len() < 16 { Shape::Word } else { Shape::Hash };
    }
    if !value.contains(' ') && !is_member_access(value) && split_runs(value).any(is_random_run) {
        return Shape::Random;
    }
    if is_address(value) || is_expression(value) || is_instruction(value) {
        return Shape::Placeholder;
    }
    if split_runs(value).any(|run| run.len() >= 16 && is_hash(run)) {
        return Shape::Hash;
    }
    if is_password(value) {
        return Shape::Password;
    }
    classify_words(value)
}

/// Classifies a value that is made of words and numbers.
fn classify_words(value: &str) -> Shape {
    let (mut word_count, mut uncommon_count) = (0, 0);
    for word in split_identifier(value).filter(|word| word.len() > 2 && !is_number(word)) {
        word_count += 1;
        uncommon_count += usize::from(!is_common_word(word));
    }
    let is_phrase = word_count >= 3
        && uncommon_count * 4 >= word_count * 3
        && value.bytes().all(|byte| byte.is_ascii_alphabetic() || b"- ".contains(&byte))
        && !(value.contains(' ') && value.starts_with(char::is_uppercase))
        && split_runs(value).count() >= 3;
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_ticket = value.split_once('-').is_some_and(|(project, number)| {
        !project.contains(char::is_lowercase) && split_runs(number).all(is_number)
    });
    if is_ticket {
        Shape::Ordinary
    } else if is_phrase {
        Shape::Phrase
    } else if uncommon_count * 2 + usize::from(has_digit && uncommon_count > 0) > word_count
        || is_number(value)
    {
        Shape::Word
    } else {
        Shape::Ordinary
    }
}

pub fn is_number(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `value` is hexadecimal digits, possibly in the groups of a UUID, and not a decimal number.
fn is_hash(value: &str) -> bool {
    let digits = value.strip_prefix("0x").unwrap_or(value);
    digits.len() >= 6
        && digits.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        && digits.contains(|c: char| c.is_ascii_digit())
        && digits.contains(|c: char| c.is_ascii_alphabetic())
}

/// Whether `value` stands for another value: a variable, a template, a keyword or a mask.
fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && (!name.contains(char::is_lowercase) || !is_password(name) && !is_random_run(name))
    };
    let is_bracketed = value.starts_with(['{', '<', '[', '(']) && value.ends_with(['}', '>', ']', ')']);
    let is_filler = |run: &str| {
        run.len() >= 4 && run.bytes().all(|byte| byte.eq_ignore_ascii_case(&b'x'))
            || run.len() >= 12 && run.bytes().all(|byte| byte == run.as_bytes()[0])
    };
    PLACEHOLDER_PREFIXES.iter().chain(&ID_PREFIXES).any(|prefix| value.starts_with(prefix))
        || value.starts_with([',', ';', ')', '}', ']', ' '])
        || value.strip_prefix('$').or(value.strip_circumfix('%', '%')).is_some_and(is_name)
        || is_bracketed
        || ["${", "{{", "***", "EXAMPLE", "ABCDEFGH", "abcdefghij", "0123456789ab"]
            .iter()
            .any(|part| value.contains(part))
        || !value.contains(|c: char| c.is_ascii_alphanumeric())
        || split_runs(value).any(is_filler)
        || WordList::Keyword.contains(value)
}

/// Whether `value` is a sentence, or tells its reader to replace it.
fn is_instruction(value: &str) -> bool {
    let is_sentence = value.contains(' ')
        && (!value.is_ascii() || value.split(' ').any(|word| WordList::Stop.contains(word)));
    is_sentence
        || value.ends_with("...")
        || value.ends_with('…')
        || split_identifier(value).any(|word| WordList::Placeholder.contains(word))
        || is_in_any_list(value, &[WordList::PasswordName, WordList::KeyName])
}

/// Whether `run`, which is letters and digits, looks machine-generated: it has many short pieces or too few
/// vowels, and few known words.
pub fn is_random_run(run: &str) -> bool {
    if run.len() < 10 || is_hash(run) || is_number(run) {
        return false;
    }
    let is_vowel = |c: char| "aeiouyAEIOUY".contains(c);
    let (mut piece_count, mut pronounceable_bytes, mut common_bytes, mut max_consonants) = (0, 0, 0, 0);
    for piece in split_identifier(run) {
        piece_count += 1;
        if piece.len() >= 3 && piece.contains(is_vowel) && piece.ends_with(char::is_lowercase) {
            pronounceable_bytes += piece.len();
        }
        if piece.len() >= 3 && (is_common_word(piece) || WordList::Number.contains(piece)) {
            common_bytes += piece.len();
        }
        if !is_number(piece) {
            max_consonants = piece.split(is_vowel).map(str::len).fold(max_consonants, usize::max);
        }
    }
    let is_fragmented =
        piece_count >= 4 && (piece_count * 3 > run.len() || pronounceable_bytes * 2 < run.len());
    let lacks_vowels =
        run.len() >= 14 && max_consonants >= 6 && run.matches(is_vowel).count() * 3 < run.len();
    let is_long = run.len() >= 24
        && common_bytes * 4 < run.len()
        && (max_consonants >= 4 || piece_count * 5 > run.len());
    (is_fragmented || lacks_vowels || is_long)
        && common_bytes * 5 < run.len() * 2
        && !is_time_or_compound(run)
}

/// Whether `run` is a timestamp, a ULID, or lower-case words without separators.
fn is_time_or_compound(run: &str) -> bool {
    let has_common_end =
        |length: usize| is_common_word(&run[..length]) || is_common_word(&run[run.len() - length..]);
    run.bytes().all(|byte| byte.is_ascii_digit() || b"TZ".contains(&byte))
        || run.len() == 26 && run.starts_with("01") && !run.contains(char::is_lowercase)
        || run.bytes().all(|byte| byte.is_ascii_lowercase()) && (5..10).any(has_common_end)
}

/// Whether `value` mixes letters with symbols, or with digits that are not part of a term such as `sha256`.
fn is_password(value: &str) -> bool {
    if value.len() < 6 || value.contains(' ') || value.bytes().filter(u8::is_ascii_alphabetic).count() < 3 {
        return false;
    }
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_compound = value.starts_with(char::is_uppercase)
        && split_identifier(value).count() > 1
        && !split_identifier(value).all(is_common_word);
    // An asterisk is more often emphasis or a wildcard.
    let is_symbol = |c: char| PASSWORD_SYMBOLS.contains(&c) && (c != '*' || has_digit);
    is_punctuated_password(value)
        || value.trim_matches(PASSWORD_SYMBOLS).contains(is_symbol)
        || value.ends_with('!') && (has_digit || is_compound)
        || split_runs(value).any(has_unexplained_digits) && !is_long_name(value)
}

/// Whether `run` has letters and digits, and is neither a term such as `i18n` or `secp256k1` nor an identifier
/// such as `migrateCheckpointsV2`.
fn has_unexplained_digits(run: &str) -> bool {
    let letter_count = run.bytes().filter(u8::is_ascii_alphabetic).count();
    if run.len() < 6 || !(3..run.len()).contains(&letter_count) || is_hash(run) || run.len() > 20 {
        return false;
    }
    if ["RFC", "ISO", "CVE", "PEP", "IEEE", "FIPS"]
        .iter()
        .any(|series| run.strip_prefix(series).is_some_and(is_number))
    {
        return false;
    }
    let is_term_number = |piece: &str| WordList::Number.contains(piece);
    let pieces = Vec::from_iter(split_identifier(run));
    let has_long_number =
        pieces.iter().any(|piece| is_number(piece) && piece.len() > 2 && !is_term_number(piece));
    let common_count = pieces.iter().filter(|piece| piece.len() > 2 && is_common_word(piece)).count();
    let word_count = pieces.iter().filter(|piece| piece.len() > 2 && !is_number(piece)).count();
    let is_identifier =
        common_count >= 2 || common_count == word_count && (common_count > 0 || pieces.len() < 4);
    has_long_number && common_count < 3 || !is_identifier && !pieces.iter().any(|piece| is_term_number(piece))
}

/// Whether `value` is a field or a call of a package or an object: `&transport.BasicAuth{`, `keys!.public`.
fn is_member_access(value: &str) -> bool {
    let Some((_, member)) = value.rsplit_once('.') else { return false };
    let name = member.split(['(', '{', '[']).next().unwrap_or("");
    name.len() > 3
        && !name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        && split_identifier(name).filter(|word| word.len() > 2).any(is_common_word)
        && !is_random_run(name)
}

/// Whether `value` is a call, an index, a type or a pattern: `read(x)`, `env[`, `Option<T>`, `&str`, `.*\d+`.
fn is_expression(value: &str) -> bool {
    if is_punctuated_password(value) {
        return false;
    }
    let rest = value.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.:*$->&!?".contains(c));
    let name = &value[..value.len() - rest.len()];
    let has_operator = rest.starts_with(['(', '[', '<', '{'])
        || name.contains("::")
        || name.contains("->")
        || name.contains("?.");
    let is_pattern = CODE_FRAGMENTS.iter().any(|part| value.contains(part));
    is_pattern
        || is_member_access(value)
        || (has_operator || name.starts_with(['&', '*', '!', '-']))
            && !split_runs(name).any(has_unexplained_digits)
}

/// Whether `value` is a URL, a path, a file name, a host name, an email address, a version or a time.
pub fn is_address(value: &str) -> bool {
    let name = value.trim_end_matches(|c: char| c.is_ascii_digit() || ":-,".contains(c));
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| {
        (1..=4).contains(&extension.len()) && extension.bytes().all(|byte| byte.is_ascii_lowercase())
            || ["local", "internal", "jsonl"].contains(&extension)
    });
    let known_word_count = || split_runs(value).filter(|run| run.len() > 2 && is_common_word(run)).count();
    let is_account = ["admin/", "root/", "user/"].iter().any(|user| value.starts_with(user));
    let is_path = value.contains('/')
        && known_word_count() > usize::from(is_account || value.contains(char::is_uppercase));
    let is_version = |triple: &[u8; 3]| {
        triple[0].is_ascii_digit() && b".:".contains(&triple[1]) && triple[2].is_ascii_digit()
    };
    let is_pinned = value.rsplit_once('@').is_some_and(|(_, tag)| {
        tag == "latest" || is_hash(tag) || tag.strip_prefix('v').is_some_and(is_number)
    });
    value.contains("://")
        || has_extension
        || is_path
        || is_pinned
        || value.as_bytes().array_windows().any(is_version)
}

/// Whether `value`, if it is not in quotes, is the name of a variable or a field: `self.token`, `newPassword`,
/// `DB_PASSWORD`.
pub fn is_reference(value: &str) -> bool {
    let is_path = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
    let is_compound = value.contains(['_', '.']) || value.contains(char::is_uppercase);
    let is_constant = value.contains('_') && !value.contains(char::is_lowercase);
    is_path && (is_constant || is_compound && value.starts_with(|c: char| c.is_ascii_lowercase() || c == '_'))
}

/// Whether `value` is a name of many lower-case parts, as models and packages have.
fn is_long_name(value: &str) -> bool {
    split_runs(value).count() >= 4
        && !value.contains(char::is_uppercase)
        && split_runs(value).any(is_common_word)
}

/// Whether `word` has the ending of an adjective or a participle, as in "the password is hashed".
pub fn is_adjective(word: &str) -> bool {
    word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
        && ["ed", "ing", "ly", "ble", "al", "ive", "ent", "ary", "ory", "ous", "ten"]
            .iter()
            .any(|ending| word.ends_with(ending))
}

/// Whether `value` is what a generator makes of letters, digits and punctuation, such as `Rq8w(Zr5)kT93`: several
/// runs that mix letters with digits, and no common word.
fn is_punctuated_password(value: &str) -> bool {
    let is_mixed = |run: &&str| run.contains(char::is_alphabetic) && run.contains(char::is_numeric);
    value.contains(['(', '[', '{', '<', ';', ',', '?', '~', '|'])
        && value.contains(char::is_uppercase)
        && value.contains(char::is_lowercase)
        && split_runs(value).filter(is_mixed).count() >= 2
        && !split_identifier(value).any(|word| word.len() > 2 && is_common_word(word))
}
