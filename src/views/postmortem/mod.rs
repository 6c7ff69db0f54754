//! Builds the report on how one session ended.

pub mod cost;
mod last_steps;
mod resume_command;
mod subagents;

use rayon::prelude::*;
use serde::Serialize;

use self::cost::CostBreakdown;
use super::Reader;
use super::files::SessionChanges;
use crate::error::{ArchiveError, Result};
use crate::event_log::session::Session;
use crate::index::conversations::ConversationRow;
use crate::index::query::{Query, SessionRow};
use crate::lifecycle::advice::{build_advice, describe_unfinished_work};
use crate::lifecycle::diagnosis::synthesize_diagnosis;
use crate::lifecycle::evidence::EvidenceCollector;
use crate::lifecycle::live;
use crate::lifecycle::transcript_tail::{TranscriptFile, UnfinishedSubagent};
use crate::lifecycle::unfinished_work::{FailedSubagent, UnfinishedWork};
use crate::model::activity::Activity;
use crate::model::retry::Retry;
use crate::model::verdict::{Cause, LastState, Reason, Verdict};
use crate::model::window::RunWindow;
use crate::platform::process;
use crate::platform::process_types::Liveness;
use crate::storage::host_dir::HostDir;
use crate::storage::old_formats::complete_verdict;
use crate::util::text::truncate_text;

/// Endings this close together probably share a cause.
const SIMULTANEOUS_SECONDS: f64 = 5.0;

/// The postmortem that `info` prints.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Postmortem {
    #[serde(flatten)]
    pub session: SessionRow,
    /// The ending in plain words.
    pub ending: String,
    pub cause: Option<Cause>,
    /// Whether `gone` is only the last recorded activity, because the time of the ending was not recorded.
    pub gone_is_last_sign: bool,
    /// The evidence for the verdict, with the decisive item first.
    pub evidence: Vec<String>,
    /// What to do next.
    pub diagnosis: String,
    /// Whether `diagnosis` says only that nothing is known or wrong.
    #[serde(skip)]
    pub is_routine: bool,
    pub retry: Retry,
    pub retry_likely_to_help: bool,
    /// When the usage limit that stopped it resets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_resets_at: Option<f64>,
    pub timeline: Vec<TimelineEntry>,
    pub last_prompt: Option<String>,
    pub last_command: Option<LastCommand>,
    #[serde(flatten)]
    pub changes: SessionChanges,
    /// `None` if it used no tokens, and in a report on many sessions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_breakdown: Option<CostBreakdown>,
    pub unfinished_subagents: Vec<UnfinishedSubagent>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_subagents: Vec<FailedSubagent>,
    /// The commands of background shells that had not finished.
    pub stopped_tasks: Vec<String>,
    /// The pids of other processes that have its conversation open now.
    pub in_use_by: Vec<i32>,
    /// The ids of other sessions that failed at about the same time.
    pub died_together: Vec<String>,
    pub conversations: Vec<String>,
    /// The session that this one resumed.
    pub continues: Option<String>,
    /// The next session that ran its conversation, or that started a new one from its brief.
    pub continued_by: Option<String>,
    /// A shell command. `None` if there is no transcript to resume.
    pub resume_command: Option<String>,
    /// Why the command uses its directory. `None` if the conversation started there.
    pub resume_note: Option<String>,
    /// Whether the working directory no longer exists and no replacement is known.
    pub cwd_missing: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct TimelineEntry {
    pub ts: f64,
    pub what: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct LastCommand {
    pub tool: String,
    pub command: Option<String>,
    /// No prompt came after it.
    pub in_last_turn: bool,
    pub answered: bool,
    pub is_error: bool,
    pub exit_code: Option<i64>,
    pub output_tail: Option<String>,
}

impl Postmortem {
    /// Adds the session's start, and its ending or current state, to the timeline.
    fn add_start_and_end(&mut self) {
        let (row, ending) = (&self.session, &self.ending);
        let create_entry =
            |ts: Option<f64>, description: String| ts.map(|ts| TimelineEntry { ts, what: description });
        let prefix = if self.gone_is_last_sign { "some time after this: " } else { "" };
        let gone = row.record.gone.filter(|_| row.state.has_ended());
        self.timeline.splice(..0, create_entry(row.record.created, "started".into()));
        self.timeline.extend(create_entry(gone, format!("{prefix}{ending}")));
        if let Some(activity) = &row.activity {
            self.timeline.extend(create_entry(
                activity.get_state_start(row.stalled),
                format!("from then on: {ending}"),
            ));
            // A turn's state dates from its prompt.
            self.timeline.sort_by(|a, b| a.ts.total_cmp(&b.ts));
        }
    }

    /// Extends the diagnosis with `unfinished_work` and with `other_pids`, the other processes that have the
    /// conversation open.
    fn add_warnings(
        &mut self,
        verdict: Option<&Verdict>,
        unfinished_work: UnfinishedWork,
        other_pids: Vec<i32>,
    ) {
        if let Some(verdict) = verdict {
            let warning = describe_unfinished_work(verdict, &unfinished_work);
            self.is_routine &= warning.is_empty();
            self.diagnosis += &warning;
            self.stopped_tasks = unfinished_work.background_tasks;
        }
        self.failed_subagents = unfinished_work.failed_subagents;
        if let Some(pid) = other_pids.first() {
            self.is_routine = false;
            let warning = format!("Another process (pid {pid}) has this conversation open");
            if self.session.state.has_ended() {
                self.diagnosis =
                    format!("{warning}: continue there, and do not resume it until that process has exited.");
                self.retry = Retry::No;
                self.retry_likely_to_help = false;
            } else {
                self.diagnosis += &format!(" {warning} too.");
            }
        }
        self.in_use_by = other_pids;
    }
}

/// Whether session `row` has ended, and nothing shows that anything went wrong.
fn is_routine_ending(row: &SessionRow) -> bool {
    row.state.has_ended()
        && !row.ended_badly()
        && row.cause.is_none()
        && matches!(row.last_state, None | Some(LastState::Idle | LastState::Starting | LastState::Unknown))
        && row.reason.as_deref().is_none_or(|reason| reason == Reason::CleanExit.as_str())
}

/// A session, with the conversation and the time window to read for its postmortem.
struct PostmortemInput {
    row: SessionRow,
    session: Session,
    conversation: Option<ConversationRow>,
    host_dir: HostDir,
    window: RunWindow,
}

impl PostmortemInput {
    fn read_unfinished_work(&self) -> UnfinishedWork {
        let transcript = self
            .conversation
            .as_ref()
            .and_then(|conversation| TranscriptFile::open_archived(&self.host_dir, conversation));
        transcript.map(|file| file.find_unfinished_work(self.window)).unwrap_or_default()
    }
}

impl Reader {
    /// Builds the postmortem of session `row`.
    pub fn postmortem(&self, row: &SessionRow) -> Result<Postmortem> {
        let input = self.load_postmortem_input(row.clone())?;
        let mut unfinished_work = input.read_unfinished_work();
        self.add_failed_subagents(&input, &mut unfinished_work.failed_subagents)?;
        let cost_breakdown = self.break_down_cost(&input)?;
        Ok(Postmortem { cost_breakdown, ..self.build_postmortem(&input, unfinished_work)? })
    }

    /// Calls `visit` with the postmortem of each session that matches `query`. Reads their transcripts in
    /// parallel.
    pub(crate) fn for_each_postmortem<E: From<ArchiveError>>(
        &self,
        query: &Query,
        mut visit: impl FnMut(SessionRow, Postmortem) -> Result<(), E>,
    ) -> Result<(), E> {
        self.for_each_session_batch(query, |rows| {
            let inputs =
                rows.into_iter().map(|row| self.load_postmortem_input(row)).collect::<Result<Vec<_>>>()?;
            let unfinished_work: Vec<_> =
                inputs.par_iter().map(PostmortemInput::read_unfinished_work).collect();
            for (input, unfinished_work) in inputs.into_iter().zip(unfinished_work) {
                let postmortem = self.build_postmortem(&input, unfinished_work)?;
                visit(input.row, postmortem)?;
            }
            Ok(())
        })
    }

    fn load_postmortem_input(&self, row: SessionRow) -> Result<PostmortemInput> {
        let session = self.load_session(&row)?;
        let conversation = self.index.find_latest_conversation(&row.host, &session)?;
        let host_dir = self.state.get_host_dir(&row.host);
        let mut window = EvidenceCollector::new(&self.index, &host_dir).get_time_window(&session)?;
        window.interactive_until = match row.record.gone {
            Some(gone) if session.verdict().is_some() => gone + 2.0,
            _ => f64::MAX,
        };
        Ok(PostmortemInput { row, session, conversation, host_dir, window })
    }

    fn build_postmortem(
        &self,
        input: &PostmortemInput,
        mut unfinished_work: UnfinishedWork,
    ) -> Result<Postmortem> {
        let PostmortemInput { row, session, conversation, host_dir, window } = input;
        let forensics = session.get_forensics();
        let (diagnosis, retry) = if let Some(activity) = &row.activity {
            (self.diagnose_live_session(activity, row.stalled), Retry::from_activity(activity, row.stalled))
        } else if let Some(verdict) = session.verdict().cloned().map(complete_verdict) {
            (build_advice(&verdict), Retry::from_verdict(&verdict))
        } else {
            let reason = row.reason.as_deref().and_then(|reason| reason.parse().ok());
            let markers = forensics.as_ref().map_or(&[][..], |forensics| &forensics.oom_signals);
            (synthesize_diagnosis(row.state, reason, forensics.as_ref(), markers), Retry::from_reason(reason))
        };
        let mut postmortem = Postmortem {
            session: row.clone(),
            ending: row.ending(),
            cause: row.cause,
            gone_is_last_sign: session.verdict().is_some_and(Verdict::is_death_time_estimated),
            evidence: session.verdict().map(|verdict| verdict.evidence.clone()).unwrap_or_default(),
            diagnosis,
            is_routine: is_routine_ending(row),
            limit_resets_at: self.find_limit_reset_time(row)?,
            retry,
            retry_likely_to_help: matches!(retry, Retry::Yes | Retry::Later),
            changes: self.session_changes(&row.target())?,
            died_together: self.list_simultaneous_failures(row)?,
            conversations: session.list_conversations(),
            continues: session.facts().resumed_from.clone(),
            continued_by: self.find_next_session(row)?,
            ..Postmortem::default()
        };
        postmortem.session.record.forensics = forensics
            .filter(|forensics| !forensics.is_empty())
            .and_then(|forensics| serde_json::to_value(forensics).ok());
        if let Some(conversation) = conversation {
            self.add_last_steps(
                conversation,
                *window,
                &unfinished_work.foreign_entry_times,
                &mut postmortem,
            )?;
            for command in &mut unfinished_work.background_tasks {
                *command = (self.mask)(command).into();
            }
            for subagent in &mut unfinished_work.failed_subagents {
                subagent.error = truncate_text(&(self.mask)(&subagent.error), 300).into();
            }
            let files = EvidenceCollector::new(&self.index, host_dir).read_process_files(&conversation.id);
            let alive = files.into_iter().filter(|file| file.liveness == Liveness::Alive);
            let mut other_pids: Vec<i32> =
                alive.map(|file| file.pid).chain(self.list_live_pids(conversation)?).collect();
            other_pids.retain(|pid| {
                row.state.has_ended() || row.pid.is_some_and(|own_pid| own_pid != i64::from(*pid))
            });
            other_pids.sort_unstable();
            other_pids.dedup();
            postmortem.add_warnings(session.verdict(), unfinished_work, other_pids);
            self.add_resume_command(conversation, &mut postmortem)?;
        }
        postmortem.add_start_and_end();
        Ok(postmortem)
    }

    /// Returns the masked diagnosis for a live session.
    fn diagnose_live_session(&self, activity: &Activity, stalled: bool) -> String {
        let detail = activity.detail.as_ref().map(|text| (self.mask)(text).into());
        live::advice::build_live_advice(&Activity { detail, ..activity.clone() }, stalled)
    }

    /// Returns the id of the next session that resumed the conversation of `row`, or that started from its
    /// brief.
    fn find_next_session(&self, row: &SessionRow) -> Result<Option<String>> {
        let runs = row
            .record
            .claude_session_id
            .as_ref()
            .map(|id| self.index.list_session_starts(&row.host, id))
            .transpose()?;
        let next = runs.into_iter().flatten().find(|(_, created)| *created > row.record.created);
        let fresh_start = self.index.list_continuing_sessions(&row.record.id)?.into_iter().next();
        Ok(next.map(|(id, _)| id).or(fresh_start.map(|(_, session)| session.id)))
    }

    /// Lists the running processes of the open sessions that are in `conversation`.
    fn list_live_pids(&self, conversation: &ConversationRow) -> Result<Vec<i32>> {
        let runs = self.index.list_sessions_for_conversation(&conversation.host, &conversation.id)?;
        let open_runs =
            runs.iter().filter(|(_, run)| run.is_open && run.conversation.as_ref() == Some(&conversation.id));
        let processes = open_runs.filter_map(|(_, run)| run.facts().process.as_ref());
        Ok(processes
            .filter(|identity| process::check_liveness(identity) == Liveness::Alive)
            .map(|identity| identity.pid)
            .collect())
    }

    /// If session `row` failed, lists the ids of the other sessions that failed at about the same time.
    fn list_simultaneous_failures(&self, row: &SessionRow) -> Result<Vec<String>> {
        if !row.ended_badly() {
            return Ok(Vec::new());
        }
        let nearby = self.index.list_sessions_ended_near(row, SIMULTANEOUS_SECONDS)?;
        Ok(nearby.into_iter().filter(SessionRow::ended_badly).map(|other| other.record.id).collect())
    }
}
