//! Shortens the archive's JSON for a reader that pays for each token, and cannot read Unix time.

use chrono::SecondsFormat;
use serde_json::{Map, Value, json};

use crate::index::query::SessionRow;
use crate::storage::host_dir::LOCAL_HOST;
use crate::util::time;

const TIME_FIELDS: [&str; 10] = [
    "ts",
    "created",
    "gone",
    "gone_detected",
    "last_activity",
    "since",
    "quiet_since",
    "resets_at",
    "limit_resets_at",
    "deleted",
];
/// The flags for which `false` is an answer. Any other is omitted unless it is `true`.
const ANSWER_FLAGS: [&str; 3] = ["retry_likely_to_help", "answered", "written"];
/// Fields that describe the archive's storage. A byte range or the path of an unmasked file must not reach an
/// agent either.
const BOOKKEEPING_FIELDS: [&str; 6] =
    ["pane_log_bytes", "source", "at_vendor", "gone_detected", "matches", "spilled_to"];
/// Each field is omitted if it has the value of the second.
const REPEATING_FIELDS: [(&str, &str); 3] =
    [("claude_session_id", "id"), ("session_id", "conversation_id"), ("last_activity", "gone")];

/// Removes empty, repeated and bookkeeping fields from every object in `value`, formats times as RFC 3339 and
/// rounds costs.
pub fn compact_json(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(compact_json),
        Value::Object(fields) => compact_object(fields),
        _ => {}
    }
}

fn compact_object(fields: &mut Map<String, Value>) {
    for (name, original_name) in REPEATING_FIELDS {
        if fields.get(name) == fields.get(original_name) {
            fields.shift_remove(name);
        }
    }
    if fields.get("conversations").is_some_and(|ids| *ids == json!([fields.get("id")])) {
        fields.shift_remove("conversations");
    }
    fields.retain(|name, value| !is_omitted(name, value));
    for (name, value) in fields {
        match value.as_f64() {
            Some(seconds) if TIME_FIELDS.contains(&name.as_str()) => *value = format_time(seconds).into(),
            Some(dollars) if name.ends_with("cost") => *value = round_cost(dollars).into(),
            _ => compact_json(value),
        }
    }
}

fn is_omitted(name: &str, value: &Value) -> bool {
    let is_default = match value {
        Value::Null => true,
        Value::Bool(flag) => !flag && !ANSWER_FLAGS.contains(&name),
        Value::Number(_) => name == "unpriced_tokens" && *value == 0,
        Value::String(text) => name == "host" && text == LOCAL_HOST,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    };
    is_default || BOOKKEEPING_FIELDS.contains(&name)
}

/// Formats Unix `seconds` in the local time zone, rounded down to a second.
fn format_time(seconds: f64) -> Option<String> {
    time::to_local_time(seconds).map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

/// Rounds `dollars` to cents, or to a hundredth of a cent if it is under ten cents.
fn round_cost(dollars: f64) -> f64 {
    let scale = if dollars < 0.1 { 10_000.0 } else { 100.0 };
    (dollars * scale).round() / scale
}

/// Returns the fields of `row` that tell sessions apart in a list. `diagnose` has the others.
pub fn summarize_session(row: &SessionRow) -> Value {
    let record = &row.record;
    let duration = record.gone.zip(record.created).map(|(end, start)| time::format_duration(end - start));
    json!({
        "id": record.id,
        "host": row.host,
        "name": record.name,
        "label": record.label,
        "title": row.title,
        "project": row.project,
        "branch": row.branch,
        "agent": row.agent,
        "model": row.model,
        "created": record.created,
        "duration": duration,
        "ending": row.ending(),
        "unfinished": row.unfinished,
        "stalled": row.stalled,
        "tokens": row.tokens,
        "cost": row.cost,
        "unpriced_tokens": row.unpriced_tokens,
    })
}
