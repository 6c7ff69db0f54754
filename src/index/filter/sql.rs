//! Translates a filter into a SQL condition on `session_list s`. Values are bound as parameters, never
//! interpolated.

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Value;

use super::{Field, Filter, Literal, Op};
use crate::index::commits::build_hash_condition;
use crate::model::retry::Retry;
use crate::storage::old_formats::complete_verdict;
use crate::util::project;

/// Registers the collation `dotted`, and the functions `lower_unicode` and `decide_retry`.
pub fn register_functions(db: &Connection) -> rusqlite::Result<()> {
    db.create_collation("dotted", compare_versions)?;
    // LIKE ignores case in ASCII only.
    db.create_scalar_function("lower_unicode", 1, FunctionFlags::SQLITE_DETERMINISTIC, |context| {
        Ok(context.get_raw(0).as_str().ok().map(str::to_lowercase))
    })?;
    db.create_scalar_function("decide_retry", 4, FunctionFlags::SQLITE_DETERMINISTIC, |context| {
        let get_text = |index| context.get_raw(index).as_str().unwrap_or_default();
        let retry = if let Ok(activity) = serde_json::from_str(get_text(0)) {
            Retry::from_activity(&activity, context.get(1)?)
        } else if let Ok(verdict) = serde_json::from_str(get_text(2)) {
            Retry::from_verdict(&complete_verdict(verdict))
        } else {
            Retry::from_reason(get_text(3).parse().ok())
        };
        Ok(retry.as_str())
    })
}

/// Compares two version strings by their numeric components.
pub fn compare_versions(a: &str, b: &str) -> std::cmp::Ordering {
    let parse_components =
        |version: &str| version.split(['.', '-']).map(|part| part.parse::<u64>().ok()).collect::<Vec<_>>();
    parse_components(a).cmp(&parse_components(b)).then(a.cmp(b))
}

/// Where the values of a field are stored.
pub enum FieldSource {
    /// A SQL expression with one value for each session.
    Scalar(String),
    /// A column of `calls t`, over all of a session's conversations.
    ToolCalls(&'static str),
    Conversation,
    /// The hashes of the commits of a session's conversations.
    Commits,
    /// The times at which a session started, or wrote a message or a tool call.
    ActivityTimes,
}

/// The SQL condition for a session that failed. A headless run that exited non-zero ended by `error` or
/// `signal`, and after a signal it is unfinished unless it had answered.
pub const HAS_FAILED: &str = "(s.unfinished OR s.state <> 'live' AND coalesce(
    s.ended_by IN ('error', 'startup_failure', 'crash', 'killed', 'oom')
    OR s.ended_by IS NULL AND s.reason IN ('abrupt', 'oom_killed')
    OR s.exit_status <> 0 AND (SELECT headless FROM all_conversations WHERE id = s.claude_session_id AND host = s.host),
    0))";

/// Builds the condition that passage `p` is from session `s`, and not from another run of its conversation.
pub fn build_own_passage_condition() -> String {
    format!(
        "p.conversation_key IN {SESSION_CONVERSATION_KEYS} AND NOT p.is_duplicate
         AND (s.source = 'transcript' OR p.ts >= s.created - 1 AND (s.gone IS NULL OR p.ts <= s.gone + 1))"
    )
}

/// Builds a subquery for each `file_path` that a call of session `s` names, or that the session changed otherwise.
fn build_session_files_query() -> String {
    format!(
        "SELECT file_path FROM calls WHERE conversation_key IN {SESSION_CONVERSATION_KEYS}
         UNION ALL SELECT (SELECT path FROM workspace_files WHERE workspace_file_key = c.workspace_file_key)
           FROM transcript_changes c WHERE conversation_key IN {SESSION_CONVERSATION_KEYS}
         UNION ALL SELECT (SELECT path FROM workspace_files WHERE workspace_file_key = c.workspace_file_key)
           FROM attributed_changes c WHERE conversation_key IN {SESSION_CONVERSATION_KEYS}
             AND NOT is_undo AND uncertainty IS NULL"
    )
}

pub fn get_field_source(field: Field) -> FieldSource {
    match field {
        Field::Duration => FieldSource::Scalar("(s.gone - s.created)".into()),
        Field::LastToolName | Field::LastToolCommand | Field::LastToolExitCode => {
            FieldSource::Scalar(format!("(SELECT {field} FROM forensics WHERE session_key = s.session_key)"))
        }
        Field::UserInterrupted => FieldSource::Scalar(format!(
            "coalesce((SELECT {field} FROM forensics WHERE session_key = s.session_key), 0)"
        )),
        Field::Stalled => FieldSource::Scalar("is_stalled(s.quiet_since)".into()),
        Field::Failed => FieldSource::Scalar(HAS_FAILED.into()),
        // A session that failed always has a cause: the most specific value that its verdict has.
        Field::Cause => FieldSource::Scalar(format!(
            "coalesce(s.cause, CASE WHEN NOT {HAS_FAILED} THEN NULL
               WHEN s.api_error <> 'other' THEN s.api_error
               WHEN s.last_state = 'api_error' OR s.ended_by IN ('user', 'completed', 'orderly') THEN s.last_state
               ELSE coalesce(s.ended_by, 'unknown') END)"
        )),
        Field::Retry => FieldSource::Scalar(
            "decide_retry(s.activity, is_stalled(s.quiet_since), s.facts ->> '$.verdict', s.reason)".into(),
        ),
        Field::Active => FieldSource::ActivityTimes,
        Field::AtVendor => FieldSource::Scalar("coalesce(s.at_vendor, 0)".into()),
        Field::Version => FieldSource::Scalar("s.version COLLATE dotted".into()),
        Field::Tool => FieldSource::ToolCalls("t.name"),
        Field::Command => FieldSource::ToolCalls("t.command"),
        Field::File => FieldSource::ToolCalls("t.file_path"),
        Field::Conversation => FieldSource::Conversation,
        Field::Commit => FieldSource::Commits,
        _ => FieldSource::Scalar(format!("s.{field}")),
    }
}

/// A subquery for the ids of the conversations of session `s`.
pub const SESSION_CONVERSATION_IDS: &str = "(SELECT s.claude_session_id
    UNION ALL SELECT conversation_id FROM earlier_conversations WHERE session_key = s.session_key)";

/// A subquery for the keys of the conversations of session `s`.
pub const SESSION_CONVERSATION_KEYS: &str = "(SELECT conversation_key FROM all_conversations
    WHERE host = s.host AND id IN (SELECT s.claude_session_id
      UNION ALL SELECT conversation_id FROM earlier_conversations WHERE session_key = s.session_key))";

/// Builds the SQL condition for `filter`, and appends its bound values to `parameters`.
pub fn build_condition(filter: &Filter, parameters: &mut Vec<Value>) -> String {
    build_nested_condition(filter, false, parameters)
}

/// Like [`build_condition`]. With `is_masked`, free text is compared with its secrets masked.
fn build_nested_condition(filter: &Filter, is_masked: bool, parameters: &mut Vec<Value>) -> String {
    let mut build_each = |parts: &[Filter]| {
        Vec::from_iter(parts.iter().map(|part| build_nested_condition(part, is_masked, parameters)))
    };
    match filter {
        Filter::All(parts) => join_conditions(&build_each(parts), "AND"),
        Filter::Any(parts) => join_conditions(&build_each(parts), "OR"),
        // A test on a missing value is false, so its negation is true.
        Filter::Not(inner) => {
            format!("NOT coalesce({}, 0)", build_nested_condition(inner, is_masked, parameters))
        }
        Filter::Masked(inner) => build_nested_condition(inner, true, parameters),
        Filter::Test(field, op, literals) => join_conditions(
            &literals
                .iter()
                .map(|literal| build_field_condition(*field, *op, literal, is_masked, parameters))
                .collect::<Vec<_>>(),
            "OR",
        ),
    }
}

/// Builds ` AND <key_column> IN (the conversations of the matching sessions)`, or an empty string for the
/// default filter.
pub fn build_conversation_condition(
    key_column: &str,
    filter: &Filter,
    parameters: &mut Vec<Value>,
) -> String {
    if *filter == Filter::default() {
        return String::new();
    }
    let matching = build_condition(filter, parameters);
    format!(
        " AND {key_column} IN (SELECT c.conversation_key FROM session_list s
            JOIN all_conversations c ON c.conversation_key IN {SESSION_CONVERSATION_KEYS} WHERE {matching})"
    )
}

/// Joins `parts` with `operator` as a balanced tree, because SQLite limits the depth of an expression.
fn join_conditions(parts: &[String], operator: &str) -> String {
    match parts {
        [] => u8::from(operator == "AND").to_string(),
        [only] => only.clone(),
        _ => {
            let (left, right) = parts.split_at(parts.len() / 2);
            format!("({} {operator} {})", join_conditions(left, operator), join_conditions(right, operator))
        }
    }
}

/// Builds the SQL condition that compares `field` with `literal`.
fn build_field_condition(
    field: Field,
    op: Op,
    literal: &Literal,
    is_masked: bool,
    parameters: &mut Vec<Value>,
) -> String {
    use Field::{Branch, Command, Cwd, File, Label, LastToolCommand, Name, Project, Title, Url};
    let is_free_text = matches!(
        field,
        Name | Title | Label | Cwd | Project | Branch | Url | LastToolCommand | Command | File
    );
    let mask = |column: &str| {
        if is_masked && is_free_text { format!("mask_secrets({column})") } else { column.into() }
    };
    if field == Field::Project
        && let Some(directories) = build_directory_condition(op, literal, &mask, parameters)
    {
        return format!("(s.cwd, s.host) IN (SELECT cwd, host FROM directories WHERE {directories})");
    }
    // A table shows only the start of a conversation's id.
    if let (Field::Id | Field::Conversation | Field::ClaudeSessionId, Op::Equal, Literal::Text(id)) =
        (field, op, literal)
        && is_shortened_uuid(id)
    {
        let (from, to) = (Literal::Text(id.clone()), Literal::Text(format!("{id}\u{10ffff}")));
        return match get_field_source(field) {
            FieldSource::Scalar(column) => format!(
                "({} AND {})",
                build_comparison(&column, Op::AtLeast, &from, parameters),
                build_comparison(&column, Op::Less, &to, parameters)
            ),
            _ => build_field_condition(field, Op::Contains, &from, is_masked, parameters),
        };
    }
    let is_null = *literal == Literal::Null;
    match get_field_source(field) {
        FieldSource::Scalar(column) if field == Field::Project => {
            build_comparison(&(mask(&column) + " COLLATE NOCASE"), op, literal, parameters)
        }
        FieldSource::Scalar(column) => build_comparison(&mask(&column), op, literal, parameters),
        FieldSource::ActivityTimes if is_null => "s.created IS NULL".into(),
        FieldSource::ActivityTimes => format!(
            "({} OR EXISTS (SELECT 1 FROM passages p WHERE {} AND {}))",
            build_comparison("s.created", op, literal, parameters),
            build_own_passage_condition(),
            build_comparison("p.ts", op, literal, parameters)
        ),
        FieldSource::Commits => {
            let condition = match literal {
                Literal::Null => "1".into(),
                Literal::Text(sha) if op == Op::Equal && !sha.is_empty() => {
                    parameters.extend([sha.to_ascii_lowercase().into(), sha.to_ascii_lowercase().into()]);
                    build_hash_condition("sha", "?")
                }
                _ => build_comparison("sha", op, literal, parameters),
            };
            // The view is in an uncorrelated subquery, so that it is evaluated only once.
            format!(
                "{}EXISTS (SELECT 1 FROM all_conversations WHERE conversation_key IN {SESSION_CONVERSATION_KEYS}
                   AND +conversation_key IN (SELECT conversation_key FROM resolved_commits WHERE {condition}))",
                if is_null { "NOT " } else { "" }
            )
        }
        FieldSource::Conversation if is_null => "s.claude_session_id IS NULL".into(),
        FieldSource::Conversation => {
            let comparison = build_comparison("conversation_id", op, literal, parameters);
            format!("s.session_key IN (SELECT session_key FROM session_conversations WHERE {comparison})")
        }
        FieldSource::ToolCalls(column) => {
            let column = &mask(column);
            let exists_prefix = if field == Field::File {
                format!("EXISTS (SELECT 1 FROM ({}) t WHERE", build_session_files_query())
            } else {
                format!(
                    "EXISTS (SELECT 1 FROM calls t WHERE t.conversation_key IN {SESSION_CONVERSATION_KEYS} AND"
                )
            };
            match literal {
                Literal::Null => format!("NOT {exists_prefix} {column} IS NOT NULL)"),
                // A relative path matches the end of the file's path.
                Literal::Text(name) if field == Field::File && op == Op::Equal && !name.starts_with('/') => {
                    let name = escape_like(&name.replace('\\', "/"));
                    parameters.push(format!("%/{name}").into());
                    format!("{exists_prefix} '/' || {} LIKE ? ESCAPE '\\')", normalize_path_sql(column))
                }
                Literal::Text(name) if field == Field::File => {
                    let name = Literal::Text(name.replace('\\', "/"));
                    format!(
                        "{exists_prefix} {})",
                        build_comparison(&normalize_path_sql(column), op, &name, parameters)
                    )
                }
                _ if field == Field::Tool => {
                    format!(
                        "{exists_prefix} {})",
                        build_comparison("t.name COLLATE NOCASE", op, literal, parameters)
                    )
                }
                _ => format!("{exists_prefix} {})", build_comparison(column, op, literal, parameters)),
            }
        }
    }
}

/// Builds a condition on `directories` for a project that is given by its path. Returns `None` for a project
/// name.
fn build_directory_condition(
    op: Op,
    literal: &Literal,
    mask: &impl Fn(&str) -> String,
    parameters: &mut Vec<Value>,
) -> Option<String> {
    match literal {
        // A project with the same name matches too, unless it was observed on this machine to be another
        // repository.
        Literal::Repository(root) => {
            parameters.extend([root.clone().into(), project::get_base_name(root).to_owned().into()]);
            Some("root = ? OR project = ? AND (observed_root IS NULL OR host <> 'local')".into())
        }
        Literal::Text(path) if path.contains(['/', '\\']) => {
            let path = path.replace('\\', "/");
            let path = Literal::Text(if op == Op::Equal { path.trim_end_matches('/').into() } else { path });
            let compare_column = |column| {
                build_comparison(
                    &(normalize_path_sql(&mask(column)) + " COLLATE NOCASE"),
                    op,
                    &path,
                    parameters,
                )
            };
            Some(["root", "rtrim(cwd, '/')"].map(compare_column).join(" OR "))
        }
        _ => None,
    }
}

/// Returns a SQL expression for the path in `column` with `/` as its separator.
fn normalize_path_sql(column: &str) -> String {
    format!("replace({column}, '\\', '/')")
}

/// Builds the SQL that compares the expression `column` with `literal`.
fn build_comparison(column: &str, op: Op, literal: &Literal, parameters: &mut Vec<Value>) -> String {
    let mut bind = |symbol: &str, value: Value| {
        parameters.push(value);
        format!("{column} {symbol} ?")
    };
    let symbol = match op {
        Op::Equal | Op::Contains => "=",
        Op::Less => "<",
        Op::AtMost => "<=",
        Op::Greater => ">",
        Op::AtLeast => ">=",
    };
    match (literal, op) {
        (Literal::Null, _) => format!("{column} IS NULL"),
        (Literal::Text(text), Op::Contains) if text.is_ascii() => {
            bind("LIKE", format!("%{}%", escape_like(text)).into()) + " ESCAPE '\\'"
        }
        (Literal::Text(text), Op::Contains) => {
            parameters.push(text.to_lowercase().into());
            format!("instr(lower_unicode({column}), ?)")
        }
        (Literal::Text(text) | Literal::Repository(text), _) => bind(symbol, text.clone().into()),
        (Literal::Number(number), _) => bind(symbol, (*number).into()),
        (Literal::Time(from, to), _) if from == to => bind(symbol, (*from).into()),
        (Literal::Time(from, _), Op::Less | Op::AtLeast) => bind(symbol, (*from).into()),
        (Literal::Time(_, to), Op::AtMost) => bind("<", (*to).into()),
        (Literal::Time(_, to), Op::Greater) => bind(">=", (*to).into()),
        (Literal::Time(from, to), _) => {
            format!("({} AND {})", bind(">=", (*from).into()), bind("<", (*to).into()))
        }
    }
}

fn is_shortened_uuid(id: &str) -> bool {
    let is_first_group = |group: &str| group.len() == 8 && u32::from_str_radix(group, 16).is_ok();
    id.len() < 36 && id.split_once('-').is_some_and(|(first, _)| is_first_group(first))
}

/// Escapes the wildcards of `LIKE` in `text` with backslashes.
fn escape_like(text: &str) -> String {
    text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_")
}
