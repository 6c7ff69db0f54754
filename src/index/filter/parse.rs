//! A recursive descent parser for [`Filter`].

use std::ops::Range;

use super::{Field, Filter, FilterError, Literal, Op, ValueType, format_unknown_word};
use crate::platform::repository;
use crate::util::{project, time};

const MAX_DEPTH: usize = 32;
const MAX_BYTES: usize = 16 * 1024;

impl Filter {
    /// Parses a filter. Times such as `7d` count back from `now`, and `.` is the current directory's project.
    pub fn parse(text: &str, now: f64) -> Result<Self, FilterError> {
        let mut parser = Parser { text, offset: 0, now };
        if text.len() > MAX_BYTES {
            return parser
                .make_error(0..0, format!("the filter is longer than the limit of {MAX_BYTES} bytes"));
        }
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let filter = parser.parse_or(0)?;
        if parser.consume(")") {
            return parser.make_error(parser.offset - 1..parser.offset, "this `)` has no matching `(`");
        }
        Ok(filter)
    }
}

struct Parser<'a> {
    text: &'a str,
    offset: usize,
    now: f64,
}

type ParseResult<T> = Result<T, FilterError>;

impl<'a> Parser<'a> {
    /// Parses alternatives that are separated by `or`.
    fn parse_or(&mut self, depth: usize) -> ParseResult<Filter> {
        let mut alternatives = vec![self.parse_and(depth)?];
        while self.consume_keyword("or") {
            alternatives.push(self.parse_and(depth)?);
        }
        Ok(if alternatives.len() == 1 { alternatives.remove(0) } else { Filter::Any(alternatives) })
    }

    /// Parses terms that are separated by `and` or by whitespace.
    fn parse_and(&mut self, depth: usize) -> ParseResult<Filter> {
        let mut parts = vec![self.parse_term(depth)?];
        while !self.skip_whitespace().is_empty()
            && !self.skip_whitespace().starts_with(')')
            && !self.peek_identifier().eq_ignore_ascii_case("or")
        {
            self.consume_keyword("and");
            parts.push(self.parse_term(depth)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Filter::All(parts) })
    }

    /// Parses a negation, a parenthesized filter or a comparison.
    fn parse_term(&mut self, depth: usize) -> ParseResult<Filter> {
        self.skip_whitespace();
        let start = self.offset;
        if depth > MAX_DEPTH {
            return self
                .make_error(start..start, format!("the filter nests deeper than the limit of {MAX_DEPTH}"));
        }
        if self.consume_keyword("not") {
            return Ok(Filter::Not(Box::new(self.parse_term(depth + 1)?)));
        }
        if self.consume("(") {
            let inner = self.parse_or(depth + 1)?;
            return if self.consume(")") {
                Ok(inner)
            } else {
                self.make_error(start..start + 1, "this `(` is never closed")
            };
        }
        self.parse_comparison()
    }

    /// Parses `FIELD OPERATOR VALUES`, a boolean field by itself, or `.`.
    fn parse_comparison(&mut self) -> ParseResult<Filter> {
        if self
            .skip_whitespace()
            .split([' ', '\t', '\n', ')'])
            .next()
            .is_some_and(|word| matches!(word, "." | "./"))
        {
            return Ok(Filter::Test(
                Field::Project,
                Op::Equal,
                vec![self.parse_value(Field::Project, Op::Equal)?],
            ));
        }
        let name = self.peek_identifier();
        let span = self.offset..self.offset + name.len();
        if name.is_empty() {
            return self.make_error(span, "expected a test such as reason=abrupt");
        }
        let is_bare = !self.text[span.end..].trim_start().starts_with(['=', '!', '<', '>', '~']);
        let hint = if is_bare { "\nTo find a word, use title~WORD or `xa-archive search`" } else { "" };
        let field = Field::named(name).or_else(|message| self.make_error(span.clone(), message + hint))?;
        self.offset = span.end;
        let operators = [
            ("!=", Op::Equal),
            ("<>", Op::Equal),
            ("!~", Op::Contains),
            ("<=", Op::AtMost),
            (">=", Op::AtLeast),
            ("==", Op::Equal),
            ("=", Op::Equal),
            ("~", Op::Contains),
            ("<", Op::Less),
            (">", Op::Greater),
        ];
        let Some((symbol, op)) = operators.into_iter().find(|(symbol, _)| self.consume(symbol)) else {
            if field.value_type() == ValueType::Boolean {
                return Ok(Filter::Test(field, Op::Equal, vec![Literal::Number(1.0)]));
            }
            return self.make_error(span, format!("`{name}` needs one of = != < <= > >= ~ and a value"));
        };
        let is_applicable = match (field.value_type(), op) {
            (_, Op::Equal) | (ValueType::Text, _) => true,
            (ValueType::Keyword(_), op) => op == Op::Contains,
            (ValueType::Boolean, _) => false,
            (_, op) => op != Op::Contains,
        };
        if !is_applicable {
            return self.make_error(
                self.offset - symbol.len()..self.offset,
                format!("`{symbol}` does not apply to `{name}`"),
            );
        }
        let mut values = vec![self.parse_value(field, op)?];
        while self.consume(",") {
            values.push(self.parse_value(field, op)?);
        }
        let test = Filter::Test(field, op, values);
        Ok(if matches!(symbol, "!=" | "<>" | "!~") { Filter::Not(Box::new(test)) } else { test })
    }

    /// Parses one quoted or bare value for `field`.
    fn parse_value(&mut self, field: Field, op: Op) -> ParseResult<Literal> {
        let rest = self.skip_whitespace();
        let start = self.offset;
        let quotes = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
        let quote = quotes.into_iter().find(|(open, _)| rest.starts_with(*open));
        let text = match quote {
            Some((open, close)) => self.parse_quoted(open, close)?,
            None => {
                let length =
                    rest.find(|c: char| c.is_whitespace() || "(),".contains(c)).unwrap_or(rest.len());
                self.offset += length;
                rest[..length].to_owned()
            }
        };
        let literal = match quote {
            None if text.is_empty() => Err(format!("`{field}` needs a value here")),
            None if text.eq_ignore_ascii_case("null") && op == Op::Equal => Ok(Literal::Null),
            None if (field, op) == (Field::Project, Op::Equal) && matches!(&*text, "." | "./") => {
                get_current_repository()
            }
            _ => parse_literal(field, op, text, self.now),
        };
        literal.or_else(|message| self.make_error(start..self.offset, message))
    }

    /// Parses a string between `open` and `close`. A backslash escapes `close` or another backslash.
    fn parse_quoted(&mut self, open: char, close: char) -> ParseResult<String> {
        let content_start = self.offset + open.len_utf8();
        let mut text = String::new();
        let mut chars = self.text[content_start..].char_indices().peekable();
        while let Some((index, c)) = chars.next() {
            if c == close {
                self.offset = content_start + index + c.len_utf8();
                return Ok(text);
            }
            let escaped = chars.next_if(|(_, next)| c == '\\' && (*next == close || *next == '\\'));
            text.push(escaped.map_or(c, |(_, next)| next));
        }
        self.make_error(self.offset..content_start, "this quote is never closed")
    }

    /// Skips whitespace and returns the remaining text.
    fn skip_whitespace(&mut self) -> &'a str {
        let rest = self.text[self.offset..].trim_start();
        self.offset = self.text.len() - rest.len();
        rest
    }

    /// Returns the next identifier without consuming it.
    fn peek_identifier(&mut self) -> &'a str {
        let rest = self.skip_whitespace();
        &rest[..rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').unwrap_or(rest.len())]
    }

    /// Consumes `symbol` if it comes next, and returns whether it did.
    fn consume(&mut self, symbol: &str) -> bool {
        let found = self.skip_whitespace().starts_with(symbol);
        if found {
            self.offset += symbol.len();
        }
        found
    }

    /// Consumes `word`, in any case, if it is the next identifier, and returns whether it did.
    fn consume_keyword(&mut self, word: &str) -> bool {
        let found = self.peek_identifier().eq_ignore_ascii_case(word);
        if found {
            self.offset += word.len();
        }
        found
    }

    /// Returns an error with `message` for the byte range `span`.
    fn make_error<T>(&self, span: Range<usize>, message: impl Into<String>) -> ParseResult<T> {
        Err(FilterError { text: self.text.into(), span, message: message.into() })
    }
}

/// Returns the repository root of the current directory.
fn get_current_repository() -> Result<Literal, String> {
    let cwd =
        std::env::current_dir().map_err(|error| format!("the current directory cannot be read: {error}"))?;
    let cwd = cwd.to_string_lossy();
    Ok(Literal::Repository(
        repository::find_repository_root(&cwd).unwrap_or_else(|| project::guess_repository_root(&cwd).into()),
    ))
}

/// Parses `text` as a value of the type of `field`.
fn parse_literal(field: Field, op: Op, text: String, now: f64) -> Result<Literal, String> {
    let lower = text.to_ascii_lowercase();
    match field.value_type() {
        ValueType::Keyword(words) if op == Op::Equal => match lower.replace('-', "_") {
            word if words.contains(&word.as_str()) => Ok(Literal::Text(word)),
            word => Err(format_unknown_word(field.as_str(), &word, words)),
        },
        ValueType::Text | ValueType::Keyword(_) => Ok(Literal::Text(text)),
        ValueType::Time => {
            time::parse_time_range(&text, now).map(|(from, to)| Literal::Time(from, to)).map_err(Into::into)
        }
        ValueType::Number => {
            parse_number(&lower).map(Literal::Number).ok_or("not a number; try 137, 50k or 1.5m".into())
        }
        ValueType::Seconds => {
            let seconds = humantime::parse_duration(&text).ok().map(|length| length.as_secs_f64());
            let seconds = seconds.or(parse_number(&lower)).ok_or("not a duration; try 90s, 5m or 2h")?;
            Ok(Literal::Number(seconds))
        }
        ValueType::Boolean => match lower.as_str() {
            "true" | "yes" | "1" => Ok(Literal::Number(1.0)),
            "false" | "no" | "0" => Ok(Literal::Number(0.0)),
            _ => Err(format!("`{field}` is true or false")),
        },
    }
}

/// Parses a number with an optional suffix `k`, `m` or `b`.
fn parse_number(text: &str) -> Option<f64> {
    let strip_unit = |(unit, factor)| Some((text.strip_suffix(unit)?, factor));
    let (digits, scale) =
        [('k', 1e3), ('m', 1e6), ('b', 1e9)].into_iter().find_map(strip_unit).unwrap_or((text, 1.0));
    // In a comma-separated list, `000` can only be the end of `1,000`.
    let is_thousands_group =
        digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit()) && digits.starts_with('0');
    let number: f64 = digits.replace('_', "").parse().ok()?;
    (number.is_finite() && !is_thousands_group).then_some(number * scale)
}
