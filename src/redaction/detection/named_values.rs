//! Finds the values that are assigned to, paired with or near a secret name, in text of any language.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::literal::{Literal, QUOTES, find_line_span, iter_words, parse_literal};
use super::names::{NameKind, SecretName, find_strongest_name, list_names};
use super::shape::{Shape, classify_value, is_address, is_adjective, is_number, is_random_run, is_reference};
use super::triggers::{Trigger, Triggers, find_triggers};
use super::words::{WordList, split_identifier, split_runs};
use super::{COMMIT_DIGITS, Findings, compile_regex, tables};

/// The maximum number of bytes between a name and the start of its value.
const MAX_VALUE_DISTANCE: usize = 240;
const MAX_WORDS_AFTER: usize = 12;
const MAX_WORDS_BEFORE: usize = 5;
const MAX_BYTES_BEFORE: usize = 160;

/// How clearly the syntax gives a value to a name, weakest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    /// The value directly follows the name, but may be a variable or the next word of a sentence.
    Adjacent,
    /// The value is a string, or fills the rest of its line or element.
    Literal,
    /// An environment variable or an option, where any text is a value.
    Setting,
}

/// Matches the separator between a name and its value, after the quotes and brackets that close the name.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r#"^(?:["'`*\])]|%5D|%22){0,10}(?:"#,
        // An operator, optionally after a type or a remark, and optionally before a line break.
        r"(?P<operator>(?:(?:: ?| +)(?:&(?:'static )?)?(?i:\w*str\w*|bytes|final|optional|text)[\w\[\]<>?| ]{0,20}= ?",
        r"|(?:\[\d*\]| ?\([\w ]{1,24}\))?[ \t]*(?:=>|<-|:[-=]|[?+|]{1,2}=|={1,3}|!==?|:|%3[AD](?:%22)?|\xEF\xBC\x9A))(?:\*\*)?",
        r"[ \t]*(?:[|>][+-]?[ \r]*\n[ \t]+)?)|",
        r"(?P<element>(?: [^<>\n]{0,80})?>(?:<!\[CDATA\[)?)|",
        // A fallback, a call, a list or plain space.
        r"[ \t]*(?:\|\|?|\?\?|\?:|(?i:or|is|to|by|as) )[ \t]*|(?:\.\w*(?:or|Else|efault|do|fill|type|eys)\w*)?\(|,[ \t]*|[ \t]+)",
    ))
});

/// Matches the field that holds the value, where another field holds the name.
static VALUE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r#"(?i)\b(?:(?:parameter|secret|default)?-?value|default|secretstring|text)["']*(?: *[:=] *|>)|--value |</key>\s*<string>"#,
    )
});
/// Matches the start of a list item or an object in which the value comes before the name.
static VALUE_BEFORE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r#"(?:- |\{\s*)"*[Vv]alue"*: *(\S[^\n]*?)\s+"*(?:[Nn]ame|[Kk]ey)"*: *"*$"#)
});
static NEXT_OBJECT: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?i)\b(?:name|key)["']* *[:=]|\}|/>"#));
/// Matches what may precede the first word of a line: a line number, a bullet, or the file name that `grep` adds.
static LINE_PREFIX: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(?:[\w./-]+[:-]\d+[:-])?[^A-Za-z]*(?:[\w-]+\.)*$"));

/// Adds the values that belong to the secret names among `triggers`.
pub fn find_secrets(triggers: &Triggers, findings: &mut Findings) {
    let text = findings.text;
    // A long value or a table is scanned once, however many names it contains.
    let (mut scanned_until, mut table_end) = (0, 0);
    for name in list_names(text, triggers) {
        if name.span.start < scanned_until {
            continue;
        }
        if name.kind > NameKind::Hint && name.span.start >= table_end {
            table_end = tables::find_column_secrets(&name, findings);
        }
        let site = NameSite::new(text, name);
        if site.is_generated_token() {
            findings.add(site.name.span.clone(), "secret", Shape::Random);
            continue;
        }
        if let Some((value, binding)) = site.find_assigned_value() {
            let shape = site.add_value(&value, binding, findings);
            if shape.is_some() || value.span.len() > MAX_VALUE_DISTANCE {
                scanned_until = value.span.end;
            }
            // A plain word may be only the user name, as in `credentials = ("admin", "…")`.
            if shape >= Some(Shape::Phrase) {
                continue;
            }
        }
        if let Some(value) = site.find_paired_value() {
            site.add_value(&value, Binding::Literal, findings);
        }
        site.find_nearby_secrets(findings);
    }
}

/// A secret name and its surroundings.
struct NameSite<'a> {
    text: &'a str,
    name: SecretName,
    name_text: &'a str,
    line: Range<usize>,
    /// Up to [`MAX_VALUE_DISTANCE`] bytes after the name.
    following: &'a str,
}

impl<'a> NameSite<'a> {
    fn new(text: &'a str, name: SecretName) -> Self {
        let name_text = &text[name.span.clone()];
        let following = &text[name.span.end..text.floor_char_boundary(name.span.end + MAX_VALUE_DISTANCE)];
        Self { text, line: find_line_span(text, name.span.start), name, name_text, following }
    }

    /// Whether the name is itself a token with a descriptive prefix, such as `acme_sk_` and a random body.
    fn is_generated_token(&self) -> bool {
        let (prefix, body) = self.name_text.rsplit_once(['_', '-']).unwrap_or_default();
        let is_prefix = |word: &str| word.len() <= 10 && word.bytes().all(|byte| byte.is_ascii_lowercase());
        body.len() >= 20
            && split_runs(prefix).all(is_prefix)
            && is_random_run(body)
            && !self.following.starts_with(['.', '/'])
    }

    fn is_at_line_start(&self) -> bool {
        LINE_PREFIX.is_match(&self.text.as_bytes()[self.line.start..self.name.span.start])
    }

    /// Whether the name is a function that fetches a secret, so that its argument is the secret's name.
    fn is_getter_call(&self) -> bool {
        let is_getter = |word: &str| WordList::Getter.contains(word);
        self.following.starts_with('(') && split_identifier(self.name_text).any(is_getter)
    }

    /// Whether the name is that of a numeric code, such as `PIN`.
    fn names_numeric_code(&self) -> bool {
        let is_code =
            |word: &str| ["pin", "otp", "totp", "mfa"].iter().any(|name| word.eq_ignore_ascii_case(name));
        split_identifier(self.name_text).any(is_code)
    }

    /// Finds the literal that directly follows the name, and how clearly it is given to the name.
    fn find_assigned_value(&self) -> Option<(Literal, Binding)> {
        let Self { text, name, name_text, line, .. } = self;
        let captures = SEPARATOR.captures(self.following.as_bytes())?;
        let start = name.span.end + captures[0].len();
        let mut value = parse_literal(text, start)?;
        let rest = text[value.span.start..line.end.max(value.span.start)].trim_end();
        if captures.name("element").is_some() {
            let content = rest.split_once("</")?.0.trim_end_matches("]]>");
            value = Literal { span: value.span.start..value.span.start + content.len(), is_quoted: true };
            return (!content.contains(['<', '{'])).then_some((value, Binding::Literal));
        }
        let is_operator = captures.name("operator").is_some();
        if is_operator && !value.is_quoted && name.kind == NameKind::Password && is_spaced_passphrase(rest) {
            value.span.end = value.span.start + rest.len();
        }
        let separator = text[name.span.end..start].trim_start_matches(['"', '\'', '`', '*']);
        let before = text[line.start..name.span.start].trim_end_matches(['"', '\'', '#', '.']);
        let after = text[value.span.end.min(line.end)..line.end].trim();
        let ends_line = after.trim_matches(['"', '.']).is_empty() || after.starts_with('#');
        let (is_uppercase, is_option) = (!name_text.contains(char::is_lowercase), name_text.starts_with('-'));
        let is_directive = || {
            ends_line
                && (self.is_at_line_start() && !before.contains(['#', '/', '*', '-', '.'])
                    || is_uppercase && name_text.contains('_'))
        };
        let binding = match separator.trim() {
            "=" | ":-"
                if separator == separator.trim()
                    && !after.starts_with(')')
                    && !after.starts_with(", ")
                    && after != "," =>
            {
                if is_uppercase || is_option {
                    Binding::Setting
                } else {
                    Binding::Literal
                }
            }
            ":" if is_uppercase && name_text.contains('_') && ends_line => Binding::Setting,
            "==" | "===" | "!=" | "!==" if !value.is_quoted => return None,
            _ if is_operator && (value.is_quoted || ends_line || separator == ":") => Binding::Literal,
            _ if is_operator => Binding::Adjacent,
            "," if !(value.is_quoted && (is_uppercase || is_option || before.ends_with('('))) => return None,
            "|" if after.trim_start_matches(['`', ' ']).starts_with('|')
                && self.is_at_line_start()
                && !tables::is_heading_row(text, line) =>
            {
                Binding::Literal
            }
            "|" | "||" | "??" if !value.is_quoted => return None,
            "" if is_option || is_directive() && !before.ends_with('{') => Binding::Literal,
            "is" if name.kind == NameKind::Password && (ends_line || after.starts_with(['.', ','])) => {
                Binding::Literal
            }
            "(" if self.is_getter_call() => return None,
            "" if name.kind == NameKind::Hint => Binding::Adjacent,
            _ if value.is_quoted && !text[..value.span.start].ends_with('`') => Binding::Literal,
            _ => Binding::Adjacent,
        };
        Some((value, binding))
    }

    /// Finds the `value` field of an object in which another field has the name, as in Kubernetes manifests,
    /// forms and XML settings.
    fn find_paired_value(&self) -> Option<Literal> {
        let rest = self.following;
        let label_end = rest.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == ' ');
        let is_whole_field = rest.is_empty()
            || rest.starts_with(['\r', '\n', '<'])
            || rest.len() - label_end.len() <= 12 && label_end.starts_with(['"', '\''])
            || [" --", ":\n", ":\r"].iter().any(|start| rest.starts_with(start));
        if !is_whole_field {
            return None;
        }
        let from = self.name.span.start.saturating_sub(MAX_VALUE_DISTANCE);
        if let Some(captures) = VALUE_BEFORE_NAME.captures(&self.text.as_bytes()[from..self.name.span.start])
        {
            return parse_literal(self.text, from + captures.get(1)?.start());
        }
        let field = VALUE_FIELD.find(rest.as_bytes())?;
        let between = &rest[..field.start()];
        if NEXT_OBJECT.is_match(between.as_bytes()) || between.lines().count() > 6 {
            return None;
        }
        parse_literal(self.text, self.name.span.end + field.end())
    }

    /// Adds `value` if it resembles a secret enough for its `binding` to the name. Returns its shape if so.
    fn add_value(&self, value: &Literal, binding: Binding, findings: &mut Findings) -> Option<Shape> {
        let value_text = &self.text[value.span.clone()];
        let shape = classify_value(value_text);
        let min_shape = match (self.name.kind, binding) {
            _ if self.names_numeric_code() && is_number(value_text) => Shape::Word,
            _ if self.names_numeric_code() => Shape::Random,
            (NameKind::Password | NameKind::Key, _) if self.name.has_suffix => Shape::Phrase,
            (NameKind::Password, Binding::Setting) => Shape::Ordinary,
            (NameKind::Password, Binding::Literal) => Shape::Word,
            (NameKind::Password, Binding::Adjacent) | (NameKind::Key, Binding::Literal) => Shape::Phrase,
            (NameKind::Key, Binding::Setting) if value_text.len() >= 8 && !is_number(value_text) => {
                Shape::Word
            }
            (NameKind::Key, _) | (NameKind::Hint, Binding::Setting) => Shape::Hash,
            (NameKind::Hint, _)
                if shape == Shape::Hash
                    && binding == Binding::Literal
                    && matches!(value_text.len(), 32 | 64) =>
            {
                Shape::Hash
            }
            (NameKind::Hint, _) if self.names_map_key() || binding == Binding::Adjacent => Shape::Random,
            (NameKind::Hint, _) => Shape::Password,
        };
        let is_variable = is_reference(value_text)
            && (shape < Shape::Password || value_text.contains('.'))
            && (!value.is_quoted && binding < Binding::Setting || !value_text.contains(char::is_lowercase));
        let is_commit = shape == Shape::Hash
            && value_text.len() == COMMIT_DIGITS
            && binding == Binding::Adjacent
            && self.may_cite_commit(&value.span);
        let is_secret_name = shape == Shape::Ordinary
            && split_runs(value_text).count() > 2
            && find_strongest_name(value_text) > Some(NameKind::Hint);
        let is_minified_code = !value.is_quoted
            && binding < Binding::Setting
            && value_text.matches([';', '{', '}', '(', ')']).count() >= 2
            && (value_text.contains('.') || value_text.len() > 20);
        let is_description = shape == Shape::Word
            && binding < Binding::Setting
            && (is_adjective(value_text) || is_label(value_text));
        let is_sentence = self.name.kind < NameKind::Password && value_text.contains(' ');
        let is_location = self.name.kind < NameKind::Password
            && is_address(value_text)
            && (binding == Binding::Adjacent
                || self.name.kind == NameKind::Hint
                || value_text.contains("://"));
        if shape < min_shape
            || is_variable && shape < Shape::Random
            || is_location
            || is_secret_name
            || is_minified_code
            || is_commit
            || is_description
            || is_sentence
        {
            return None;
        }
        if self.name.kind == NameKind::Hint && binding < Binding::Setting && shape < Shape::Random {
            findings.add_weak(value.span.clone(), "secret");
        } else {
            findings.add(value.span.clone(), self.name.kind.to_label(), shape);
        }
        Some(shape)
    }

    /// Whether the name is a `key` in code, which is usually that of a map or a cache, or a `login`, which is
    /// usually a user name.
    fn names_map_key(&self) -> bool {
        let name = self.name_text.trim_end_matches(|c: char| c.is_ascii_digit() || c == 's');
        let is_prose = self.text[..self.name.span.start].ends_with("the ");
        ["key", "Key", "login"].iter().any(|ending| name.ends_with(ending)) && !is_prose
    }

    /// Adds the words after the name that look like secrets, or if there are none, such words before it.
    fn find_nearby_secrets(&self, findings: &mut Findings) {
        let (name, finding_count) = (&self.name, findings.items.len());
        let region = self.get_value_region();
        let is_masked = region.contains("[redacted:");
        let region = region.split("[redacted:").next().unwrap_or("");
        let region =
            if name.kind == NameKind::Hint { region.split([';', ')']).next().unwrap_or("") } else { region };
        let region_end = name.span.end + region.len();
        for (distance, word) in
            iter_words(self.text, name.span.end..region_end).take(MAX_WORDS_AFTER).enumerate()
        {
            self.add_nearby_word(word, distance, findings);
        }
        if findings.items.len() == finding_count && !is_masked && name.kind > NameKind::Hint {
            self.find_preceding_secrets(findings);
        }
    }

    /// Adds the secret-like words before the name from which a sentence, a comment or a call leads to it. In a
    /// list, the previous item has nothing to do with the name.
    fn find_preceding_secrets(&self, findings: &mut Findings) {
        let name_start = self.name.span.start;
        let start =
            self.text.floor_char_boundary(name_start.saturating_sub(MAX_BYTES_BEFORE)).max(self.line.start);
        let words = Vec::from_iter(
            iter_words(self.text, start..name_start).filter(|word| word.span.end < name_start),
        );
        // The first word may be cut.
        for word in words.into_iter().skip(usize::from(start > self.line.start)).rev().take(MAX_WORDS_BEFORE)
        {
            let link = self.text[word.span.end..name_start].trim_start_matches(QUOTES);
            let is_linked = link.contains(['#', ';', '|', '('])
                || word.is_quoted && link.contains(": ")
                || split_runs(link).any(|word| WordList::Stop.contains(word));
            let distance = match link.len() {
                _ if !is_linked => continue,
                _ if link.starts_with(" as ") || link.starts_with(" is ") => 1,
                ..16 => 3,
                _ if word.is_quoted => 8,
                _ => MAX_WORDS_AFTER,
            };
            self.add_nearby_word(word, distance, findings);
        }
    }

    /// Adds `word`, which is `distance` words from the name, if it looks like a secret at that distance.
    fn add_nearby_word(&self, word: Literal, distance: usize, findings: &mut Findings) {
        let value = &self.text[word.span.clone()];
        // Most words are short and only letters, which no rule here accepts.
        if value.len() < 7 && !is_number(value)
            || value.len() < 10 && value.bytes().all(|byte| byte.is_ascii_alphabetic())
        {
            return;
        }
        let (shape, kind) = (classify_value(value), self.name.kind);
        let is_login =
            ["login", "auth", "community"].iter().any(|name| self.name_text.eq_ignore_ascii_case(name));
        let max_distance = match (shape, kind) {
            (Shape::Phrase | Shape::Hash | Shape::Password, _) if self.names_numeric_code() => return,
            (Shape::Phrase | Shape::Password, _) if distance == 0 && self.is_getter_call() => return,
            (Shape::Hash, _) if value.len() == COMMIT_DIGITS && self.may_cite_commit(&word.span) => return,
            (Shape::Random, NameKind::Hint) => 2,
            (Shape::Random, _) => MAX_WORDS_AFTER,
            (Shape::Password, NameKind::Password) => MAX_WORDS_AFTER,
            (Shape::Password, NameKind::Key) if self.name_text.to_ascii_lowercase().starts_with("cred") => {
                MAX_WORDS_AFTER
            }
            (Shape::Password, NameKind::Key) => 3,
            (Shape::Password, NameKind::Hint) if is_login && !self.following.starts_with(QUOTES) => 2,
            (Shape::Hash, NameKind::Key | NameKind::Password) if matches!(value.len(), 32 | 64) => 8,
            (Shape::Hash, NameKind::Key | NameKind::Password) => 1,
            (Shape::Phrase, NameKind::Hint)
                if is_login && word.is_quoted && !self.following.starts_with(QUOTES) =>
            {
                2
            }
            (Shape::Phrase, NameKind::Password) => 8,
            (Shape::Phrase, NameKind::Key)
                if word.is_quoted && !self.text[..word.span.start].ends_with('`') =>
            {
                2
            }
            (Shape::Word, NameKind::Password)
                if is_number(value)
                    && value.len() == 6
                    && (self.names_numeric_code() || self.name_text.ends_with("code")) =>
            {
                4
            }
            _ => return,
        };
        if distance > max_distance
            || value.starts_with('@')
            || value.starts_with('/') && shape < Shape::Random
            || is_address(value)
            || self.has_other_label(&word.span)
        {
            return;
        }
        if shape == Shape::Password && !word.is_quoted && is_reference(value) {
            return;
        }
        findings.add(word.span, kind.to_label(), shape);
    }

    /// Whether the hash at `value` is set as code, or its line mentions a commit.
    fn may_cite_commit(&self, value: &Range<usize>) -> bool {
        self.text[..value.start].ends_with('`') || self.text[self.line.clone()].contains("ommit")
    }

    /// Whether `value` belongs to another field, or the word before it calls it an id, a hash or the like.
    fn has_other_label(&self, value: &Range<usize>) -> bool {
        let start = if value.start > self.name.span.end { self.name.span.end } else { self.line.start };
        // In JSON, another field's value belongs to the name only if that is the key of their object.
        let has_own_key = self.text[start..value.start]
            .trim_end_matches(['"', ' '])
            .strip_suffix("\":")
            .is_some_and(|key| key.contains(char::is_alphabetic));
        if has_own_key && (self.name.kind == NameKind::Hint || !self.following.starts_with("\":")) {
            return true;
        }
        let label = split_runs(&self.text[start..value.start]).next_back().unwrap_or("");
        split_identifier(label)
            .last()
            .is_some_and(|word| word.ends_with("ID") || WordList::Metadata.contains(word))
    }

    /// Returns the text after the name that may contain its value: the rest of the line, and if that line is
    /// incomplete, the indented block below it or else the next line that has no name of its own.
    fn get_value_region(&self) -> &'a str {
        let rest = self.following;
        let mut lines = rest.split_inclusive('\n');
        let first = lines.next().unwrap_or("");
        let (tail, mut length) = (first.trim_end(), first.len());
        let is_bare = !tail.contains(char::is_alphanumeric) && !tail.ends_with([';', '.', ')', ',', '{']);
        let is_value_alone = || {
            rest[first.len()..]
                .trim_start()
                .lines()
                .next()
                .is_some_and(|line| line.len() >= 20 && !line.trim_end().contains([' ', ':', '(', '.']))
        };
        if !is_bare
            && !tail.ends_with([':', '(', '='])
            && !tail.ends_with(" is")
            && (self.name.kind == NameKind::Hint || !is_value_alone())
        {
            return first;
        }
        let get_indent = |line: &str| line.len() - line.trim_start().len();
        let starts_block = is_bare && self.name.kind > NameKind::Hint && tail.contains([':', '=']);
        let name_indent = get_indent(&self.text[self.line.clone()]);
        for line in lines {
            let is_inside = starts_block && get_indent(line) > name_indent;
            let has_words = line.contains(char::is_alphanumeric) && !line.trim_start().starts_with("```");
            if !is_inside && has_words {
                let is_named = line.trim_end().trim_end_matches('=').contains(['=', ':']);
                return &rest[..length + if is_named { 0 } else { line.len() }];
            }
            length += line.len();
        }
        rest
    }
}

/// Whether `text` is a passphrase, or a code in groups, whose words are separated by spaces.
fn is_spaced_passphrase(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b' ')
        && classify_value(text) == Shape::Phrase
}

/// Whether `text` is a form's label for a secret, as translations have them: `Passwortbestätigung`.
fn is_label(text: &str) -> bool {
    let has_name = |(trigger, _): (Trigger, _)| matches!(trigger, Trigger::Name { may_end_word: true, .. });
    text.starts_with(char::is_uppercase)
        && (!text.is_ascii() || find_triggers(text).into_iter().any(has_name))
}
