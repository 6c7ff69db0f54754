use crate::operations::check::CheckReport;
use crate::recording;
use crate::recording::health::Recording;
use crate::util::text::format_count;
use crate::util::time;
use anyhow::Result;
use indicatif::DecimalBytes;

use crate::cli::context::{Context, ExitRequest, warn};

/// How many record types and empty transcripts are named. `--json` has them all.
const MAX_LISTED_COUNT: usize = 10;

/// Verify the log, every archived file and the index
#[derive(clap::Args)]
pub struct Args {
    /// Rebuild the index, and copy damaged files again from a source that still has them
    #[arg(long)]
    repair: bool,
    /// Repair what can be repaired, then accept the remaining damage, so that only new damage fails
    #[arg(long)]
    accept_loss: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut archive = context.open_archive()?;
        let mut report = archive.check(self.repair || self.accept_loss)?;
        if self.accept_loss && !report.faults.is_empty() {
            archive.accept_losses()?;
            report = CheckReport { repaired: report.repaired, ..archive.check(false)? };
        }
        report.notes.iter().for_each(|note| warn(note));
        warn_of_unarchived_directories(context);
        if self.json {
            context.print_json(&report)?;
        } else {
            for line in self.format_report(&report) {
                context.print_line(&line)?;
            }
        }
        let is_broken = report
            .other_recording
            .values()
            .chain([&report.recording])
            .any(|recording| recording.broken.is_some());
        ExitRequest::failure_if(!report.faults.is_empty() || is_broken || report.disk.is_low_on_space)
    }

    fn format_report(&self, report: &CheckReport) -> Vec<String> {
        let conversations = format_count(report.conversations, "conversation");
        let files = format_count(report.files, "file");
        let versions = format_count(report.versions, "earlier version");
        let deleted = format_count(report.deleted_at_vendor, "conversation");
        let mut lines = vec![
            format!("Archived    {conversations}, {files}, {}, {versions}", DecimalBytes(report.bytes)),
            format!("Only here   {deleted} that the agent has deleted"),
        ];
        if let Some(due) = report.next_sweep {
            let when = match due - crate::platform::fs::now() {
                ..0.0 => format!("now (due since {})", time::format_local_time(due)),
                remaining => {
                    format!("in {} ({})", time::format_duration(remaining), time::format_local_time(due))
                }
            };
            lines.push(format!("Cleanup     the agent can delete its oldest transcript {when}"));
        }
        if report.not_yet_archived > 0 {
            let files = format_count(report.not_yet_archived, "file");
            lines.push(format!("Pending     {files} new or changed; run `xa-archive ingest`"));
        }
        if report.damaged_lines > 0 {
            let damaged = format_count(report.damaged_lines, "damaged line");
            lines.push(format!("Problems    {damaged} kept as written; see the `problems` table"));
        }
        lines.extend(format_coverage(report));
        if let Some(warning) = report.disk.warning() {
            lines.push(format!("Disk        {warning}"));
        }
        lines.extend(format_recording_status("Recording", &report.recording, "start a session"));
        for (agent, recording) in &report.other_recording {
            let test_hint =
                agent.get_trust_instructions().map(|trust_hint| format!("{trust_hint}, send it a prompt"));
            lines.extend(format_recording_status(
                agent.name(),
                recording,
                test_hint.as_deref().unwrap_or("start a session"),
            ));
        }
        for (label, faults) in
            [("Repaired", &report.repaired), ("Accepted", &report.accepted), ("Damaged", &report.faults)]
        {
            lines.extend(faults.iter().map(|fault| format!("{label:12}{}: {}", fault.path, fault.cause)));
        }
        let conclusion = if report.faults.is_empty() && report.accepted.is_empty() {
            "The log, every file's hash and the index are intact."
        } else if report.faults.is_empty() {
            "There is no damage other than the accepted losses."
        } else if !self.repair && !self.accept_loss {
            "Run `xa-archive check --repair`."
        } else if report.conflict_count == report.faults.len() {
            "Those conflict copies cannot be read. Let the sync finish and repair again, or delete them."
        } else {
            "No source has those bytes any more. Use a backup or `restore --damaged`; `check --accept-loss` accepts the loss."
        };
        lines.push(conclusion.into());
        lines
    }
}

/// Formats what is archived but was not understood: unrecognized records, and transcripts with no message.
fn format_coverage(report: &CheckReport) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add_list = |heading: String, items: &[String]| {
        if !items.is_empty() {
            lines.push(heading);
            lines.extend(items.iter().take(MAX_LISTED_COUNT).map(|item| format!("{:14}{item}", "")));
        }
        if items.len() > MAX_LISTED_COUNT {
            lines.push(format!("{:14}and {} more; see `check --json`", "", items.len() - MAX_LISTED_COUNT));
        }
    };
    let rows = &report.unrecognized_records;
    let records = format_count(rows.iter().map(|row| row.record_count).sum::<i64>(), "unrecognized record");
    add_list(
        format!("Unparsed    {records}, archived but not shown or searched; see `unrecognized_records`"),
        &Vec::from_iter(
            rows.iter().map(|row| format!("{} {} ({})", row.agent, row.record_type, row.record_count)),
        ),
    );
    let transcripts = format_count(report.empty_transcripts.len(), "transcript");
    add_list(format!("Empty       {transcripts} yielded no conversation"), &report.empty_transcripts);
    lines
}

pub fn warn_of_unarchived_directories(context: &Context) {
    let Some(home) = std::env::home_dir() else { return };
    for line in recording::describe_unarchived_directories(&context.config, &home) {
        warn(&line);
    }
}

/// Formats one agent's recording state, warnings and hook errors. `test_hint` tells the user how to trigger a
/// hook.
fn format_recording_status(label: &str, recording: &Recording, test_hint: &str) -> Vec<String> {
    let state = match (&recording.broken, recording.last_hook) {
        (Some(reason), _) => format!("broken: {reason}"),
        _ if !recording.installed => "off; `xa-archive setup` turns it on".into(),
        (None, Some(ts)) => format!("on; a hook last ran at {}", time::format_local_time(ts)),
        (None, None) => format!("set up, but no hook has run yet; {test_hint}, then check again"),
    };
    let hazard = recording.hazard.iter().map(|hazard| format!("Warning     {hazard}"));
    let failures = recording.failures.iter().map(|failure| format!("Hook error  {failure}"));
    let mut lines = if recording.is_agent_absent { Vec::new() } else { vec![format!("{label:12}{state}")] };
    if recording.lacks_snapshot_hook && recording.broken.is_none() {
        lines.push(
            "Snapshots   off, so `undo` has nothing to use; run `xa-archive setup` to add their hook".into(),
        );
    }
    lines.extend(hazard.chain(failures));
    lines
}
