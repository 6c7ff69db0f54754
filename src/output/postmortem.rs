//! Renders a session's postmortem for a terminal, on one screen.

use std::io::{self, Write};

use super::files::{format_changed_files, format_commits, format_snapshot_notes};
use super::table::get_non_default_agent_name;
use super::terminal::{
    BOLD, DIM, Tone, apply_style, format_short_number, get_terminal_width, sanitize_block, sanitize_line,
};
use super::totals::{format_cost, format_dollars};
use crate::lifecycle::diagnosis::describe_call;
use crate::model::verdict::EndedBy;
use crate::storage::host_dir::LOCAL_HOST;
use crate::util::text::{format_count, truncate_text, truncate_to_line};
use crate::util::time;
use crate::views::postmortem::cost::{CostBreakdown, Spending};
use crate::views::postmortem::{Postmortem, TimelineEntry};

const LABEL_WIDTH: usize = 10;
const MIN_BREAKDOWN_TOKENS: i64 = 50_000;
const MAX_COSTLY_SUBAGENT_COUNT: usize = 3;

/// Writes `postmortem` to `out`, wrapped to the terminal's width.
pub fn write_postmortem(out: &mut impl Write, postmortem: &Postmortem) -> io::Result<()> {
    write_postmortem_with_width(out, postmortem, get_terminal_width().map_or(100, usize::from))
}

/// Writes `postmortem` to `out`, wrapped to `columns`.
pub fn write_postmortem_with_width(
    out: &mut impl Write,
    postmortem: &Postmortem,
    columns: usize,
) -> io::Result<()> {
    let row = &postmortem.session;
    let record = &row.record;
    let tone = Tone::from_session(row).style().bold();
    let confidence = row.confidence.map(|confidence| apply_style(DIM, &format!(" ({confidence})")));
    let ending = apply_style(tone, &sanitize_line(&capitalize(&postmortem.ending)));
    writeln!(out, "{ending}{}", confidence.unwrap_or_default())?;

    let value_width = columns.saturating_sub(LABEL_WIDTH).max(30);
    let wrap_lines = |lines: &[String]| -> Vec<String> {
        let wrap = |line: &String| {
            Vec::from_iter(textwrap::wrap(&sanitize_line(line), value_width).into_iter().map(Into::into))
        };
        lines.iter().flat_map(wrap).collect()
    };
    let keep_lines = |lines: Vec<String>| Vec::from_iter(lines.iter().map(|line| sanitize_block(line)));

    let title = row.title.as_deref().filter(|title| Some(*title) != record.name.as_deref());
    let names = [Some(&*record.id), record.label.as_deref(), record.name.as_deref(), title];
    let host = Some(row.host.as_str()).filter(|host| *host != LOCAL_HOST);
    let location = [
        host,
        record.cwd.as_deref(),
        row.branch.as_deref(),
        get_non_default_agent_name(row.agent),
        row.model.as_deref(),
    ];
    let resumed = postmortem.continued_by.as_ref().map(|id| format!("later, as session {id}"));
    // With no evidence of an ending, that entry only repeats the first line and the time of the last step.
    let is_repeated =
        |event: &&TimelineEntry| row.ended_by == Some(EndedBy::Unknown) && event.what == postmortem.ending;
    let timeline = postmortem.timeline.iter().filter(|event| !is_repeated(event)).map(|event| {
        format!(
            "{}  {}",
            time::format_local_time(event.ts),
            truncate_to_line(&event.what, value_width.saturating_sub(22))
        )
    });
    let prompt = postmortem.last_prompt.as_ref().map(|prompt| truncate_to_line(prompt, 2 * value_width));
    let cost = format_cost(row.cost, row.unpriced_tokens.unwrap_or(0), row.recorded_cost);
    let caveat = match postmortem.cost_breakdown.as_ref().map_or(0, |costs| costs.unrecorded_input_count) {
        0 => String::new(),
        count => format!(
            ", without the input of {}, which the agent did not record",
            format_count(count, "request")
        ),
    };
    let tokens = row.tokens.map(|tokens| format!("{}, cost {cost}{caveat}", format_short_number(tokens)));
    let subagents = postmortem.unfinished_subagents.iter().map(|agent| {
        let parts = [Some(agent.id.as_str()), agent.description.as_deref(), agent.command.as_deref()];
        format!("unfinished: {}", join_parts(&parts).unwrap_or_default())
    });
    let failed_subagents = postmortem.failed_subagents.iter().map(|agent| {
        let parts = [agent.id.as_deref(), agent.description.as_deref(), Some(&agent.error)];
        format!("failed: {}", join_parts(&parts).unwrap_or_default())
    });
    let limit = postmortem.limit_resets_at.map(|ts| format!("resets at {}", time::format_local_time(ts)));
    let advice = (!postmortem.is_routine).then(|| postmortem.diagnosis.clone());
    let simultaneous = (!postmortem.died_together.is_empty())
        .then(|| format!("failed at the same time: {}", postmortem.died_together.join(", ")));
    let resume = postmortem.resume_command.iter().map(|command| sanitize_line(command).into());
    let note = postmortem.resume_note.as_ref().map(|note| format!("({})", sanitize_line(note)));
    let sections = [
        ("Session", wrap_lines(join_parts(&names).as_slice())),
        ("Where", wrap_lines(join_parts(&location).as_slice())),
        ("Continues", wrap_lines(join_parts(&[postmortem.continues.as_deref()]).as_slice())),
        ("Resumed", wrap_lines(resumed.as_slice())),
        ("Evidence", wrap_lines(&postmortem.evidence)),
        ("Timeline", keep_lines(timeline.collect())),
        ("Prompt", wrap_lines(prompt.as_slice())),
        ("Command", keep_lines(format_last_command(postmortem, value_width))),
        ("Changed", wrap_lines(format_changed_files(&postmortem.changes, record.cwd.as_deref()).as_slice())),
        ("Snapshots", wrap_lines(&format_snapshot_notes(&postmortem.changes, record.cwd.as_deref()))),
        ("Commits", wrap_lines(&format_commits(&postmortem.changes))),
        ("Tokens", wrap_lines(tokens.as_slice())),
        (
            "Cost",
            wrap_lines(&postmortem.cost_breakdown.as_ref().map(format_cost_breakdown).unwrap_or_default()),
        ),
        ("Subagent", wrap_lines(&Vec::from_iter(failed_subagents.chain(subagents)))),
        ("Limit", wrap_lines(limit.as_slice())),
        ("Also", wrap_lines(simultaneous.as_slice())),
        ("Next", wrap_lines(advice.as_slice())),
        ("Resume", keep_lines(resume.chain(note).collect())),
    ];
    for (mut label, lines) in sections {
        for line in lines {
            writeln!(
                out,
                "{}{line}",
                apply_style(BOLD, &format!("{:LABEL_WIDTH$}", std::mem::take(&mut label)))
            )?;
        }
    }
    Ok(())
}

/// Joins the `parts` that are present into one line, truncating each. Returns `None` if the line is empty.
fn join_parts(parts: &[Option<&str>]) -> Option<String> {
    let parts: Vec<_> = parts.iter().flatten().map(|part| truncate_to_line(part, 200)).collect();
    Some(parts.join("  ")).filter(|line| !line.is_empty())
}

/// Formats the last tool call of `postmortem`, its outcome and the end of its output, for lines of
/// `max_width`.
fn format_last_command(postmortem: &Postmortem, max_width: usize) -> Vec<String> {
    let Some(last) = &postmortem.last_command else {
        let forensics =
            postmortem.session.record.forensics.clone().and_then(|value| serde_json::from_value(value).ok());
        return Vec::from_iter(forensics.as_ref().and_then(describe_call));
    };
    let outcome = match last.exit_code {
        Some(code) => format!(" (exit code {code})"),
        None if last.answered => String::new(),
        None => " (no answer)".into(),
    };
    let outcome = if last.in_last_turn { outcome } else { outcome + " (in an earlier turn)" };
    let command = truncate_to_line(last.command.as_deref().unwrap_or(""), 2 * max_width);
    let call = format!("{}: {command}{outcome}", truncate_to_line(&last.tool, 60));
    let output = last.output_tail.iter().flat_map(|tail| tail.lines()).filter(|line| !line.trim().is_empty());
    [call]
        .into_iter()
        .chain(output.map(|line| format!("| {}", truncate_text(&sanitize_block(line), max_width - 3))))
        .collect()
}

/// Formats what made a session costly. Returns no line for a session that used few tokens.
fn format_cost_breakdown(breakdown: &CostBreakdown) -> Vec<String> {
    let format_spending = |spending: Spending| match spending.cost {
        Some(cost) => format!("~{} ({})", format_dollars(cost), format_short_number(spending.tokens)),
        None => format_short_number(spending.tokens),
    };
    let CostBreakdown { input, output, cache_write, cache_read, subagents, cache_rewrites, .. } = breakdown;
    if (*input + *output + *cache_write + *cache_read).tokens < MIN_BREAKDOWN_TOKENS {
        return Vec::new();
    }
    let mut kinds =
        [("input", input), ("output", output), ("cache writes", cache_write), ("cache reads", cache_read)];
    kinds.sort_by(|(_, a), (_, b)| b.compare(a));
    let used_kinds = kinds.into_iter().filter(|(_, spending)| spending.tokens > 0);
    let mut lines = vec![
        Vec::from_iter(used_kinds.map(|(name, spending)| format!("{name} {}", format_spending(*spending))))
            .join(", "),
    ];
    if breakdown.peak_context_tokens > 0 {
        lines.push(format!("peak context {} tokens", format_short_number(breakdown.peak_context_tokens)));
    }
    if let Some(largest) = cache_rewrites.iter().max_by_key(|rewrite| rewrite.spending.tokens) {
        let total =
            cache_rewrites.iter().fold(Spending::default(), |total, rewrite| total + rewrite.spending);
        lines.push(format!(
            "{} {}; the largest at {}, after a pause of {}",
            format_count(cache_rewrites.len(), "cache rewrite"),
            format_spending(total),
            largest.ts.map_or("?".into(), time::format_local_time),
            largest.pause_seconds.map_or("?".into(), time::format_duration),
        ));
    }
    if subagents.len() > 1 {
        let total = subagents.iter().fold(Spending::default(), |total, subagent| total + subagent.spending);
        lines.push(format!("{} {}", format_count(subagents.len(), "subagent"), format_spending(total)));
    }
    for subagent in subagents.iter().take(MAX_COSTLY_SUBAGENT_COUNT) {
        let name = join_parts(&[Some(&subagent.id), subagent.description.as_deref()]);
        lines.push(format!("subagent {} {}", format_spending(subagent.spending), name.unwrap_or_default()));
    }
    lines
}

fn capitalize(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
