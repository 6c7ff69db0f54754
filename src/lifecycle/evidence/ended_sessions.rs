//! Builds the events for sessions that have ended.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use super::{EvidenceCollector, Findings};
use crate::error::Result;
use crate::event_log::event::{Event, EventKind, Gone, OwnEvent};
use crate::event_log::session::{Session, Source, validate_death_time};
use crate::event_log::xa_compat::{PaneInspection, PaneKind, classify_death};
use crate::lifecycle::classifier::{Evidence, PaneTimestamp, classify_ending};
use crate::lifecycle::liveness::TmuxMatch;
use crate::model::forensics::Forensics;
use crate::platform::fs;
use crate::platform::process_types::ProcessObservation;
use crate::platform::screen::PaneLog;
use crate::platform::tmux::TmuxSession;

/// A session that a reliable liveness check did not find running.
pub(super) struct EndedSession<'a> {
    pub session: Session,
    pub tmux_match: Option<TmuxMatch<'a>>,
    pub observation: Option<ProcessObservation>,
}

impl EvidenceCollector<'_> {
    /// Adds to `findings` the verdict on the `ended` session, and a `gone` event if it is an open tmux session.
    pub(super) fn add_verdict(&self, ended: EndedSession, findings: &mut Findings) -> Result<()> {
        let EndedSession { session: mut logged_session, tmux_match, observation } = ended;
        // A session that was marked as ended too early is reopened, so that it gets a correct `gone` event.
        if logged_session.exited_after_marked_ended() {
            let reopened = OwnEvent::Reopened { session: logged_session.id.clone() };
            logged_session.apply(Event { ts: None, kind: reopened.clone().into() }, 0);
            findings.add_event(reopened);
        }
        let (pane, timestamp, mut inspection) = self.inspect_pane(&logged_session);
        let mut evidence = Evidence::new(&logged_session, pane, observation);
        evidence.pane_was_copied = timestamp == PaneTimestamp::Lost;
        evidence.is_name_reused = tmux_match == Some(TmuxMatch::Replaced);
        let mut session = logged_session.clone();
        if !session.facts().has_hook_events {
            self.link_conversations(&mut session, &evidence)?;
        }
        if let Some(TmuxMatch::Listed(TmuxSession { dead: Some(exit), .. })) = tmux_match
            && exit.get_shell_status().is_some()
            && session.facts().exit.is_none()
            && session.facts().supervisor.is_none()
        {
            let exit = OwnEvent::Exited { session: session.id.clone(), exit: exit.clone() };
            // A headless run may have been silent for a long time.
            let ts = inspection.death_ts.filter(|_| evidence.pane_signals.reset).unwrap_or_else(fs::now);
            let event = Event { ts: Some(ts), kind: exit.into() };
            session.apply(event.clone(), 0);
            findings.events.push(event);
        }
        let transcript = self.collect_evidence(&session, &mut evidence)?;
        let mut verdict = classify_ending(&evidence);
        let detected_at = if session.is_open { Some(fs::now()) } else { session.gone_detected };
        verdict.death_ts = validate_death_time(detected_at, verdict.death_ts);
        inspection.death_ts = match timestamp {
            PaneTimestamp::Lost => verdict.death_ts,
            _ => validate_death_time(detected_at, inspection.death_ts),
        };
        let should_log_verdict = match session.verdict() {
            // The earlier verdict used the original mtime, so only a new evidence source can improve it.
            Some(previous)
                if timestamp != PaneTimestamp::Original
                    && verdict.evidence_sources == previous.evidence_sources =>
            {
                false
            }
            Some(previous) => verdict.supersedes(previous),
            None => session.is_open || !verdict.evidence_sources.is_empty(),
        };
        if session.list_conversations() != logged_session.list_conversations() {
            findings.add_linked_event(&session);
        }
        if session.is_open && session.source == Source::Tmux {
            // xa knows only the conversation that was logged.
            let logged_transcript = if logged_session.conversation == session.conversation {
                transcript
            } else {
                self.open_transcript(&logged_session)?
            };
            let forensics = logged_transcript.map(|file| file.read_forensics()).unwrap_or_default();
            findings.add_event(EventKind::Gone(build_gone_event(
                &logged_session,
                inspection,
                forensics,
                evidence.is_name_reused,
            )));
        }
        if should_log_verdict {
            findings.add_event(OwnEvent::Verdict { session: session.id, verdict });
        }
        Ok(())
    }

    /// Reads the pane log of `session`, and returns it with its kind of timestamp and xa's inspection of it. An
    /// unreadable log counts as empty.
    fn inspect_pane(&self, session: &Session) -> (Option<PaneLog>, PaneTimestamp, PaneInspection) {
        let pane =
            if session.source == Source::Tmux { self.host_dir.read_pane(&session.id) } else { Ok(None) };
        let without_log_result =
            |pane, kind| (pane, PaneTimestamp::Original, PaneInspection::without_log(kind));
        let mut pane = match pane {
            Ok(Some(pane)) => pane,
            Ok(None) => return without_log_result(None, PaneKind::Missing),
            Err(_) => return without_log_result(Some(PaneLog::default()), PaneKind::Unknown),
        };
        let timestamp = PaneTimestamp::classify(
            session,
            pane.mtime,
            self.host_dir.get_pane_path(&session.id).and_then(read_birth_time),
        );
        if let PaneTimestamp::Logged(ts) = timestamp {
            pane.mtime = ts;
        }
        let inspection = PaneInspection::from_tail(&pane.tail, pane.mtime);
        (Some(pane), timestamp, inspection)
    }
}

/// Returns when `path` was created, or `None` on a file system that does not record that.
fn read_birth_time(path: PathBuf) -> Option<f64> {
    Some(path.metadata().ok()?.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64())
}

/// Builds the `gone` event that xa would append, by xa's rules.
fn build_gone_event(
    session: &Session,
    pane: PaneInspection,
    mut forensics: Forensics,
    was_replaced: bool,
) -> Gone {
    let reason = classify_death(pane.kind, was_replaced, Some(&forensics), &pane.oom_markers);
    forensics.oom_signals = pane.oom_markers;
    Gone {
        id: session.id.clone(),
        name: session.name.clone(),
        reason: Some(reason.to_string()),
        death_ts: pane.death_ts,
        forensics: serde_json::value::to_raw_value(&forensics).ok().filter(|_| !forensics.is_empty()),
    }
}
