//! Finds the secrets that a regular expression locates: in URLs, headers, credential files and private keys.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::Regex;

use super::shape::{Shape, classify_value, is_address};
use super::triggers::{Trigger, Triggers};
use super::{Findings, compile_regex};

/// A rejected match that is longer than this is not scanned again.
const MAX_RESCAN_BYTES: usize = 1024;

struct Pattern {
    kind: &'static str,
    /// The least shape of the value. `None` if the regex alone identifies a generated secret.
    min_shape: Option<Shape>,
    triggers: &'static [&'static str],
    /// Matches from the trigger's first byte. The value is the last group that matched, else the whole match.
    regex: &'static str,
    /// If not 0, `regex` must end at the trigger instead, and start within this many bytes of it.
    lookbehind_bytes: usize,
}

const fn make_pattern(
    kind: &'static str,
    min_shape: Option<Shape>,
    triggers: &'static [&'static str],
    regex: &'static str,
) -> Pattern {
    Pattern { kind, min_shape, triggers, regex, lookbehind_bytes: 0 }
}

impl Pattern {
    const fn look_behind(self, lookbehind_bytes: usize) -> Self {
        Self { lookbehind_bytes, ..self }
    }
}

/// A command's other arguments, on continued lines too.
macro_rules! arguments {
    () => {
        r"(?:\\\r?\n|[^\n|]){0,120}?"
    };
}

/// The separator between two lines of a key: a line number or similar, or the file name that `grep` adds.
macro_rules! key_break {
    () => {
        r"(?:\s{1,4}[\w./-]{1,160}[:-]|[^A-Za-z/]{0,16})"
    };
}

const ANY_VALUE: Option<Shape> = Some(Shape::Ordinary);
const WORD: Option<Shape> = Some(Shape::Word);
const HASH: Option<Shape> = Some(Shape::Hash);
const PASSWORD: Option<Shape> = Some(Shape::Password);
const RANDOM: Option<Shape> = Some(Shape::Random);
const PRIVATE_KEY: &[&str] = &["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"];

#[rustfmt::skip]
const PATTERNS: &[Pattern] = &[
    make_pattern("aws-key-id", WORD, &["AKIA", "ASIA", "ABIA", "ACCA", "A3T"], r"A[A-Z0-9]{19}\b"),
    make_pattern("aws-secret", RANDOM, &["AKIA", "ASIA"], r#"A[KS]IA[A-Z0-9]{16}[\s,:|"']{1,8}([A-Za-z0-9+/]{40,})"#),
    make_pattern("azure-secret", RANDOM, &["Q~"], r"Q~[\w~.-]{31,}"),
    make_pattern("terraform-token", RANDOM, &[".atlasv1."], r"\.atlasv1\.([\w=-]{30,})"),
    make_pattern("telegram-token", RANDOM, &[":A"], r":(A[\w-]{34})(?:[^\w-]|$)"),
    make_pattern("twilio-key", None, &[" SK", "=SK", "\"SK"], r".(SK[0-9a-f]{32})\b"),
    make_pattern("jwt", None, &["eyJ"], r"eyJ[\w-]{12,}\.[\w-]{8,}(?:\.[\w-]*){0,3}"),
    make_pattern("password-hash", None, &["$2a$", "$2b$", "$2y$", "$apr1$", "$1$", "$5$", "$6$", "$y$", "$argon2"], r"\$\w+\$[\w./$=,+]{20,}"),
    make_pattern("password-hash", None, &["{SHA}", "{SSHA}"], r"\{\w+\}[\w+/=]{20,}"),
    // For as long as the base64 lasts, after any headers; and the end of a key, as `tail` shows it.
    make_pattern("private-key", None, &["-----BEGIN "], concat!(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s+[A-Z][\w-]+: [^\n]*)*\s*?((?:", key_break!(), r"[A-Za-z0-9+/=]{16,})+(?:\s+[A-Za-z0-9+/]*=+)?)")),
    make_pattern("private-key", None, PRIVATE_KEY, concat!("((?:[A-Za-z0-9+/=]{40,}", key_break!(), ")+[A-Za-z0-9+/=]*)", key_break!(), "-----END [A-Z ]*")).look_behind(16 << 10),
    // Links that grant access.
    make_pattern("remote-control", WORD, &["claude.ai/code"], r"claude\.ai/code(?:/|\?\w+=)([a-z]+_[\w-]{4,}|[\w-]{20,})"),
    make_pattern("slack-webhook", HASH, &["hooks.slack.com/"], r"hooks\.slack\.com/[a-z]+/([\w/]{16,})"),
    make_pattern("discord-webhook", HASH, &["/api/webhooks/"], r"/api/webhooks/\d+/([\w-]{20,})"),
    make_pattern("token", HASH, &["infura.io/", "alchemy.com/", "alchemyapi.io/", "quiknode.pro/", "rpc.ankr.com/", "chainstack.com/", "hc-ping.com/"], r"[\w.-]+/(?:[a-z_]{1,12}\d?/){0,2}([\w-]{8,})"),
    make_pattern("token", RANDOM, &["://"], r#"://[^\s"'<>?]{1,120}?/(?:[a-z]+[_-])?(?:reset|verify|confirm|activate|invite|invitation|magic|unsubscribe|webhook|hook)s?(?:[_-][a-z]+)?/(?:\w{1,8}/){0,2}([\w-]{16,})"#),
    make_pattern("token", HASH, &["?code=", "&code=", "?sig=", "&sig=", "signature=", "?ticket=", "&ticket=", "?appid=", "&appid=", "?key=", "&key="], r"[?&]?[A-Za-z]+=([\w%+/=.~-]*[\w=])"),
    // The user information of a URL. A password that has a slash must be told from a port and a path.
    make_pattern("password", ANY_VALUE, &["://"], r#"://[^\s/:"'<>\[]*:([^\s/"<>]+)@"#),
    make_pattern("password", PASSWORD, &["://"], r#"://[\w.%-]*:([^\s"<>@]{1,96}[^\s/"<>@])@"#),
    make_pattern("token", HASH, &["://"], r#"://([^\s/:@"'<>]{8,})(?::[\w-]*)?@"#),
    // An account and its password, in arguments, connection strings and credential files.
    make_pattern("password", WORD, &["curl "], concat!("curl ", arguments!(), r#"(?:-u|--user)[ =]?["']*[^\s:"']*:([^\s"'`]+)"#)),
    make_pattern("token", HASH, &["curl "], concat!("curl ", arguments!(), r#"(?:-u|--user)[ =]?["']*([^\s:"']{12,}):"#)),
    make_pattern("password", PASSWORD, &[" -u ", "--user", " -a ", "--auth", "-user "], r#" ?[a-zA-Z-]+[ =]["']*[\w.@\\-]*[:%]([^\s"'`\\]+)"#),
    make_pattern("password", WORD, &["@tcp(", "@unix("], r#"\w:([^\s"'`/:][^\s"'`]*)"#).look_behind(120),
    make_pattern("password", WORD, &["sqlplus ", "expdp ", "impdp ", "oracle:thin:"], r#"[\w:]+ ?(?:-\w+ )*\w+/([^\s"'`@\\]+)"#),
    make_pattern("password", PASSWORD, &["admin:", "root:", "user:", "@"], r#"(?:\w+|@[\w-]+(?:\.[a-z]+)+)(?::| / )([^\s"'`\\:@,;]+)"#),
    make_pattern("password", WORD, &[":543", ":643", ":*:"], r#":(?:\d{4}|\*):[\w*-]+:[\w*.@-]+:([^\s"']*[^\s"'\\])"#),
    make_pattern("password", ANY_VALUE, &["machine ", "default login"], r#"(?:machine \S+|default)\s+login \S+\s+password ([^\s"\\]+)"#),
    make_pattern("password", PASSWORD, &["use this", "try this"], r#"[^\n:]{1,60}:\s+["'`]*([^\s"'`\\]*[^\s"'`\\.,;])"#),
    make_pattern("password", PASSWORD, &["\n\""], r#"\n"+[\w.-]+"+ "+([^"\s]+)"+(?:\s|$)"#),
    // A user hands over a key. A hash of 40 digits is a commit.
    make_pattern("secret", HASH, &["here you go", "here it is"], r#"[^\n:]{1,20}:\s+["'`]*([0-9a-f]{32}|[0-9a-f]{64}|\w*[g-zG-Z][\w+/=-]*)(?:[\s"'`.,]|$)"#),
    // Headers.
    make_pattern("token", HASH, &["bearer "], r"(?i)bearer +([\w.~+/=!-]{7,})"),
    make_pattern("token", HASH, &["authorization"], r#"(?i)authorization["'\]]* ?[:=,]["' ]*(?:[a-z-]{1,12} +)?([\w.~+/=:-]{8,})"#),
    make_pattern("cookie", HASH, &["; session", "; sid=", "; connect.sid=", "sessionid="], r#"(?:; )?[a-z_.]+=([\w.%+/=:-]{16,})"#),
    make_pattern("cookie", PASSWORD, &["cookie", " -b "], r#"(?i)(?:cookies?["']* ?[:= ]| -b )["' ]*[\w.-]+=([^\s;"'`\\]+)"#),
];

pub fn list_triggers() -> Vec<(String, Trigger)> {
    let list = |(index, pattern): (usize, &Pattern)| {
        pattern.triggers.iter().map(move |literal| (literal.to_string(), Trigger::Pattern(index)))
    };
    PATTERNS.iter().enumerate().flat_map(list).collect()
}

/// Returns the anchored regex of the pattern at `index`, which is compiled on first use.
fn get_regex(index: usize) -> &'static Regex {
    static REGEXES: [OnceLock<Regex>; PATTERNS.len()] = [const { OnceLock::new() }; PATTERNS.len()];
    let Pattern { regex, lookbehind_bytes, .. } = PATTERNS[index];
    REGEXES[index].get_or_init(|| {
        compile_regex(&if lookbehind_bytes > 0 { format!("(?:{regex})$") } else { format!("^(?:{regex})") })
    })
}

/// Adds the secrets that the patterns among `triggers` match.
pub fn find_secrets(triggers: &Triggers, findings: &mut Findings) {
    // A pattern skips its triggers inside a secret or a long rejected match, which would be scanned repeatedly.
    let mut scanned_until = [0; PATTERNS.len()];
    for (trigger, literal) in triggers {
        let Trigger::Pattern(index) = *trigger else { continue };
        if literal.start < scanned_until[index] {
            continue;
        }
        let Some(span) = match_pattern(findings.text, literal.start, index) else { continue };
        let Pattern { kind, min_shape, .. } = PATTERNS[index];
        let value = &findings.text[span.clone()];
        let shape = if min_shape.is_some() { classify_value(value) } else { Shape::Random };
        let is_secret = min_shape
            .is_none_or(|min_shape| shape >= min_shape && (kind != "password" || !is_address(value)));
        if is_secret || span.len() > MAX_RESCAN_BYTES {
            scanned_until[index] = span.end;
        }
        if is_secret {
            findings.add(span, kind, shape);
        }
    }
}

/// Returns the span of the value that the pattern at `index` matches for the trigger at `offset`.
fn match_pattern(text: &str, offset: usize, index: usize) -> Option<Range<usize>> {
    let (start, end) = match PATTERNS[index].lookbehind_bytes {
        0 => (offset, text.len()),
        max_bytes => (offset.saturating_sub(max_bytes), offset),
    };
    let (regex, haystack) = (get_regex(index), &text.as_bytes()[start..end]);
    // Most triggers do not match, and `is_match` is cheaper than `captures`.
    if !regex.is_match(haystack) {
        return None;
    }
    let matched = regex.captures(haystack)?.iter().flatten().last()?;
    Some(text.floor_char_boundary(start + matched.start())..text.ceil_char_boundary(start + matched.end()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_pattern_matches_an_empty_text() {
        for index in 0..super::PATTERNS.len() {
            assert!(!super::get_regex(index).is_match(b""));
        }
    }
}
