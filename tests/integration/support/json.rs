//! JSON values and JSON Lines.

use std::fs;
use std::path::Path;

use super::*;

pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn format_json_lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

/// Formats `value` as `sqlite3` prints it.
pub fn format_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Returns field `name` of each row, formatted by [`format_cell`].
pub fn get_column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter().map(|row| format_cell(&row[name])).collect()
}

pub fn sort_strings(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

/// Returns `object` with `fields` added or replaced.
pub fn merge_json(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn expect_str(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Returns field `key` of each row. Panics if one is not a string.
pub fn get_string_column(rows: &[Value], key: &str) -> Vec<String> {
    rows.iter().map(|row| expect_str(&row[key]).into()).collect()
}
