//! Assertions on text, JSON, file trees and command results.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;

/// An empty list to compare with.
pub const EMPTY: [&str; 0] = [];

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

/// Asserts that two file trees are equal. A failure prints paths and sizes, not contents.
#[track_caller]
pub fn assert_trees_equal(actual: &FileTree, expected: &FileTree) {
    let paths = actual.keys().chain(expected.keys().filter(|path| !actual.contains_key(*path)));
    let get_size = |files: &FileTree, path| files.get(path).map(Vec::len);
    let differing: Vec<_> = paths
        .filter(|path| actual.get(*path) != expected.get(*path))
        .map(|path| {
            format!("{path:?}: {:?} bytes, not {:?}", get_size(actual, path), get_size(expected, path))
        })
        .collect();
    assert!(differing.is_empty(), "{differing:#?}");
}

/// Returns whether `actual` has every field of `expected`, recursively. Numbers compare by value.
pub fn is_json_superset(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual_value), Value::Object(expected_value)) => {
            expected_value.iter().all(|(key, value)| {
                actual_value.get(key).is_some_and(|actual_value| is_json_superset(actual_value, value))
            })
        }
        (Value::Array(actual_value), Value::Array(expected_value)) => {
            actual_value.len() == expected_value.len()
                && actual_value
                    .iter()
                    .zip(expected_value)
                    .all(|(actual_value, expected_value)| is_json_superset(actual_value, expected_value))
        }
        (Value::Number(actual_value), Value::Number(expected_value)) => {
            actual_value.as_f64() == expected_value.as_f64()
        }
        _ => actual == expected,
    }
}

/// Asserts that `actual` has every field of `expected`. Arrays must have equal lengths.
#[track_caller]
pub fn assert_json_includes(actual: impl serde::Serialize, expected: Value) {
    let actual = json!(actual);
    assert!(is_json_superset(&actual, &expected), "expected {expected}\n   found {actual}");
}

#[track_caller]
pub fn assert_contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Asserts that the exit status is `status`, and that stderr contains all of `parts`.
#[track_caller]
pub fn assert_status_and_stderr(output: &CommandOutput, status: i32, parts: &[&str]) {
    assert_eq!(output.status, Some(status), "{}{}", output.stdout, output.stderr);
    assert_contains_all(&output.stderr, parts);
}

/// Runs `check` on every named case, and then reports all cases that panicked.
#[track_caller]
pub fn check_cases<N: std::fmt::Debug, T>(cases: impl IntoIterator<Item = (N, T)>, mut check: impl FnMut(T)) {
    let (mut count, mut failed) = (0, Vec::new());
    for (name, case) in cases {
        count += 1;
        if catch_unwind(AssertUnwindSafe(|| check(case))).is_err() {
            eprintln!("^ in case {name:?}");
            failed.push(name);
        }
    }
    println!("{count} cases");
    assert!(count > 0 && failed.is_empty(), "{} of {count} cases failed: {failed:?}", failed.len());
}

#[track_caller]
pub fn assert_silent_success(output: CommandOutput) {
    assert_eq!((output.status, output.stdout + &output.stderr), (Some(0), String::new()));
}
