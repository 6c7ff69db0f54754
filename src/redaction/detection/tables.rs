//! Finds the cells in a column whose heading is a secret name: in CSV, Markdown, the output of a database or
//! a command, and SQL's `INSERT`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::literal::find_line_span;
use super::names::{NameKind, SecretName, iter_secret_names};
use super::shape::{Shape, is_address, is_adjective, is_reference};
use super::{Findings, compile_regex};

/// The cell separators, in the order in which they are tried on a heading. Two spaces also match any longer
/// run.
const SEPARATORS: [&str; 8] = ["|", "│", "┃", ",", ";", "\t", "  ", " "];

static INSERT_VALUES: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^[\w\s,"`\\]{0,400}\)\s*(?i:values)\s*"#));
static TUPLE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^[\s,]*\(((?:'[^']*'|\([^()]*\)|[^'()])*)\)"));
static HEADING: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^(?:#?|[*_]*[A-Za-z][\w ./()*-]{0,40})$"));
/// Matches the line number prefix of a file listing.
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^ *\d+(?: ?\t|\xE2\x86\x92)"));

/// Whether `line` is underlined, as the heading row of a table is.
pub fn is_heading_row(text: &str, line: &Range<usize>) -> bool {
    text[line.end..].trim_start_matches(['\n', '|', ' ', ':']).starts_with("--")
}

/// Adds the secrets of the table in which `name` is a heading. Returns the end offset of the table.
pub fn find_column_secrets(name: &SecretName, findings: &mut Findings) -> usize {
    let text = findings.text;
    let line = find_line_span(text, name.span.start);
    if let Some(values) = INSERT_VALUES.find(&text.as_bytes()[name.span.end..]) {
        let from = text.floor_char_boundary(name.span.start.saturating_sub(400));
        let start = text[from..name.span.start].rfind('(').map_or(line.start, |open| from + open + 1);
        let mut end = name.span.end + values.end();
        let kinds = classify_headings(
            text,
            &split_cells(text, start..start + text[start..end].rfind(')').unwrap_or(0), ","),
        );
        while let Some(row) = TUPLE.captures(&text.as_bytes()[end..]).and_then(|captures| captures.get(1)) {
            find_row_secrets(
                &split_cells(text, end + row.start()..end + row.end(), ","),
                &kinds,
                false,
                findings,
            );
            end += row.end() + 1;
        }
        return end;
    }
    if !text[line.end..].starts_with('\n') {
        return line.end;
    }
    let is_numbered = LINE_NUMBER.is_match(text[line.clone()].as_bytes());
    let strip_line_number = |row: Range<usize>| {
        let number = is_numbered.then(|| LINE_NUMBER.find(text[row.clone()].as_bytes())).flatten();
        row.start + number.map_or(0, |number| number.end())..row.end
    };
    let heading = strip_line_number(line.clone());
    let is_heading = |cell: &Range<usize>| HEADING.is_match(text[cell.clone()].as_bytes());
    let mut separators =
        SEPARATORS.into_iter().filter(|separator| text[heading.clone()].trim().contains(separator));
    let is_underlined = is_heading_row(text, &line);
    let Some(separator) = separators.next().or(is_underlined.then_some("|")) else { return line.end };
    let headings = split_cells(text, heading, separator);
    // A row below another row is not a heading.
    let previous_line = &text[find_line_span(text, line.start.saturating_sub(1))];
    let is_later_row = line.start > 0
        && separator == "|"
        && !is_underlined
        && previous_line.contains('|')
        && previous_line.contains(char::is_alphabetic);
    if is_later_row || !headings.iter().all(is_heading) {
        return line.end;
    }
    // Commas and spaces also separate the words of prose and code, so with those a cell must look like a
    // secret.
    let is_ambiguous = separator == " "
        || separator == "," && text[line.clone()].trim_end().ends_with(',')
        || text[line.clone()].contains(", ")
        || separator == ";" && text[line.clone()].trim_end().ends_with(';')
        || separator.trim().is_empty() && headings.len() < 2;
    let kinds = classify_headings(text, &headings);
    let mut end = line.end;
    if kinds.iter().all(Option::is_none) {
        return end;
    }
    for row in text[line.end + 1..].split('\n') {
        let span = end + 1..end + 1 + row.len();
        let is_horizontal_rule = !row.trim().is_empty() && !row.contains(char::is_alphanumeric);
        let mut row = split_cells(text, strip_line_number(span.clone()), separator);
        if separator == "  " && row.len() != headings.len() {
            row = split_cells(text, strip_line_number(span.clone()), " ");
        }
        if !is_horizontal_rule && (row.len() != headings.len() || span.is_empty()) {
            break;
        }
        if !is_horizontal_rule {
            find_row_secrets(&row, &kinds, is_ambiguous, findings);
        }
        end = span.end;
    }
    end
}

/// Returns the kind of secret that each of `headings` names, if any.
fn classify_headings(text: &str, headings: &[Range<usize>]) -> Vec<Option<NameKind>> {
    let classify = |cell: &Range<usize>| {
        let heading = &text[cell.clone()];
        let is_last = |name: &SecretName| {
            let rest = heading[name.span.end..].trim_matches([' ', '*']);
            (rest.is_empty()
                || rest.starts_with('(')
                || ["hash", "value", "key"].contains(&&*rest.to_ascii_lowercase()))
                && heading.split(' ').count() <= 4
        };
        let name = iter_secret_names(heading).filter(|name| name.kind > NameKind::Hint).find(is_last)?;
        // `Pass` is also the heading of a column of test results.
        Some(if heading.eq_ignore_ascii_case("pass") { NameKind::Key } else { name.kind })
    };
    headings.iter().map(classify).collect()
}

/// Adds the cells of `row` that are secrets, given the `kinds` of their columns. With `is_ambiguous`, a cell
/// must look like a secret by itself.
fn find_row_secrets(
    row: &[Range<usize>],
    kinds: &[Option<NameKind>],
    is_ambiguous: bool,
    findings: &mut Findings,
) {
    for (cell, kind) in row.iter().zip(kinds) {
        let min_shape = match kind {
            None => continue,
            Some(_) if is_ambiguous => Shape::Password,
            Some(NameKind::Password) => Shape::Word,
            Some(_) => Shape::Hash,
        };
        let value = &findings.text[cell.clone()];
        let is_variable = is_reference(value) && value.contains(['_', '.']);
        if !is_variable && !is_adjective(value) && !is_address(value) && !value.contains(' ') {
            findings.add_if(cell.clone(), kind.map_or("secret", NameKind::to_label), min_shape);
        }
    }
}

/// Splits `row` at `separator`. The spans exclude padding and quotes.
fn split_cells(text: &str, row: Range<usize>, separator: &str) -> Vec<Range<usize>> {
    let (mut cells, mut start, mut quote) = (Vec::new(), row.start, None);
    let is_padding = |c: char| c.is_whitespace() || "\"'`".contains(c);
    let ends =
        text[row.clone()].char_indices().map(|(offset, c)| (row.start + offset, c)).chain([(row.end, '\n')]);
    for (offset, c) in ends {
        if offset == row.end
            || offset >= start && quote.is_none() && text[offset..row.end].starts_with(separator)
        {
            let rest = text[start.min(offset)..offset].trim_start_matches(is_padding);
            if !rest.is_empty() || !separator.starts_with(' ') {
                cells
                    .push(offset - rest.len()..offset - rest.len() + rest.trim_end_matches(is_padding).len());
            }
            start = offset + separator.len();
        } else if text[..offset].ends_with(c) {
            // A run of quotes counts as one.
        } else if quote == Some(c) {
            quote = None;
        } else if separator == ","
            && quote.is_none()
            && "\"'".contains(c)
            && !text[..offset].ends_with(char::is_alphanumeric)
        {
            quote = Some(c);
        }
    }
    cells
}
