//! Finds the data of a Kubernetes `Secret`, whose keys can have any name.

use super::Findings;
use super::literal::parse_literal;
use super::shape::Shape;
use super::triggers::{Trigger, Triggers};

pub fn list_triggers() -> Vec<(String, Trigger)> {
    let literals = ["kind: Secret", "\"kind\": \"Secret\"", "stringData:"];
    literals.iter().map(|literal| (literal.to_string(), Trigger::KubernetesSecret)).collect()
}

/// Adds the data values of each YAML document that has a `Secret` among `triggers`.
pub fn find_secrets(triggers: &Triggers, findings: &mut Findings) {
    let text = findings.text;
    let mut scanned_until = 0;
    for (trigger, span) in triggers {
        if matches!(trigger, Trigger::KubernetesSecret) && span.start >= scanned_until {
            let start = text[scanned_until..span.start]
                .rfind("\n---")
                .map_or(scanned_until, |offset| scanned_until + offset);
            scanned_until = text[span.start..].find("\n---").map_or(text.len(), |offset| span.start + offset);
            find_data_values(start..scanned_until, findings);
        }
    }
}

/// Adds each value that is indented under `data` or `stringData` in `document`.
fn find_data_values(document: std::ops::Range<usize>, findings: &mut Findings) {
    let (mut start, mut data_column) = (document.start, None);
    for line in findings.text[document].split_inclusive('\n') {
        // Line numbers and diff prefixes count as indentation.
        let column = line.find(|c: char| c.is_alphabetic() || c == '.').unwrap_or(0);
        let (key, rest) = line[column..].split_once(':').unwrap_or_default();
        if data_column.is_none_or(|data| column <= data) {
            data_column = matches!(key.trim_end_matches('"'), "data" | "stringData").then_some(column);
        } else if let Some(value) = parse_literal(line, line.len() - rest.trim_start().len()) {
            findings.add_if(start + value.span.start..start + value.span.end, "secret", Shape::Word);
        }
        start += line.len();
    }
}
