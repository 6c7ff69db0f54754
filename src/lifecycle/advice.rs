//! Advice on what to do about a verdict.

use super::classifier::{ANSWERED_AFTER_TOOL_FAILURE, NO_TRANSCRIPT, SUBAGENT_CALL_OPEN};
use super::diagnosis::{MEMORY_ADVICE, describe_call};
use super::unfinished_work::UnfinishedWork;
use crate::model::api_error::ApiError;
use crate::model::verdict::{Cause, EndedBy, EvidenceSource, LastState, Reason, Verdict};
use crate::util::text::truncate_to_line;

/// Returns a paragraph of advice on `verdict`.
pub fn build_advice(verdict: &Verdict) -> String {
    let call = describe_call(&verdict.forensics).unwrap_or_else(|| "the last tool call".into());
    if verdict.ended_by == EndedBy::Oom {
        return format!("Memory ran out. {MEMORY_ADVICE}");
    } else if verdict.reason == Some(Reason::OomKilled) {
        return format!("{call} was killed, probably for lack of memory. {MEMORY_ADVICE}");
    } else if verdict.ended_by == EndedBy::StartupFailure {
        return "The agent stopped before taking a prompt. Fix what it printed and start again.".into();
    }
    let has_evidence = |expected: &str| verdict.evidence.iter().any(|line| line == expected);
    let state_advice = match verdict.last_state {
        _ if let Some(cause) = verdict.cause => get_cause_advice(cause),
        LastState::ApiError => get_api_error_advice(verdict.api_error, verdict.is_transient == Some(true)),
        LastState::ToolRunning => "{call} never answered. Check what it left half done, then resume.",
        LastState::SubagentRunning => "A subagent had not finished. Resume and ask for it again.",
        LastState::Replying => "The last request got no full reply. Resume and ask it to go on.",
        LastState::AwaitingPermission if has_evidence(SUBAGENT_CALL_OPEN) => {
            "A subagent was waiting for a permission. Allow the tool, then resume."
        }
        LastState::AwaitingPermission => {
            "It was waiting for permission to run {call}. Resume and answer, or allow the tool."
        }
        LastState::ToolFailed if has_evidence(ANSWERED_AFTER_TOOL_FAILURE) => {
            "{call} failed. The turn still finished, so its last reply says whether that matters."
        }
        LastState::ToolFailed => "{call} failed. Fix that, or resume and ask for it to be fixed.",
        LastState::Interrupted if verdict.headless == Some(true) => {
            "The run was stopped from outside, as by a timeout, before it had finished. Check what it left \
             half done, then resume."
        }
        LastState::Interrupted => {
            "The last turn was stopped or refused. Check that this was meant, and what it left half done, \
             before resuming."
        }
        LastState::Idle if has_evidence(NO_TRANSCRIPT) => {
            "The last turn had finished. No transcript was kept, so it cannot be resumed."
        }
        LastState::Idle => "The last turn had finished, so it is safe to resume.",
        LastState::Starting => "No prompt was sent, so no work was lost.",
        LastState::Unknown => "What it was doing is not on record.",
    };
    let ending_advice = match verdict.ended_by {
        EndedBy::Killed => " If nobody killed it, look for an OOM kill in the kernel log (`journalctl -k`).",
        EndedBy::Crash => " If it crashes again, update the agent.",
        EndedBy::TerminalLost if !verdict.evidence_sources.contains(&EvidenceSource::Pane) => {
            " `xa-archive run` keeps a session in tmux, where it outlives its window."
        }
        EndedBy::Unknown => " Nothing shows what ended it; after `xa-archive setup`, endings are recorded.",
        _ => "",
    };
    state_advice.replace("{call}", &call) + ending_advice
}

/// Describes denied calls and background tasks, in sentences to append to [`build_advice`]'s, each with a leading
/// space.
pub fn describe_unfinished_work(verdict: &Verdict, unfinished: &UnfinishedWork) -> String {
    let mut text = String::new();
    if let Some(tool) = unfinished.denied_tools.first().filter(|_| verdict.cause != Some(Cause::Denied)) {
        let tool = truncate_to_line(tool, 80);
        text += &format!(" In the last turn {tool} was denied permission, so some work may be undone.");
    }
    if !unfinished.background_tasks.is_empty() {
        let outcome = match verdict.ended_by {
            EndedBy::Unknown => "had not reported their end",
            _ if verdict.ended_by.is_sudden() => "were orphaned, and may still be running",
            _ => "were stopped with it",
        };
        let commands: Vec<_> =
            unfinished.background_tasks.iter().take(3).map(|command| truncate_to_line(command, 80)).collect();
        text += &format!(" Background tasks {outcome}: `{}`.", commands.join("`, `"));
    }
    text
}

/// Returns the advice for `cause`, in which `{call}` is a placeholder for the last tool call.
fn get_cause_advice(cause: Cause) -> &'static str {
    match cause {
        Cause::TurnLimit => "It used up its turns. Resume it, with a higher --max-turns.",
        Cause::NoAnswer => {
            "The last turn closed with no answer, so the request may not have been carried out."
        }
        Cause::Backgrounded => "The work went on in a background session, which is listed separately.",
        Cause::Budget => "It spent its budget. Raise that if the rest of the work is worth more.",
        Cause::Hook => "A hook stopped it, and would stop it again. Change the request or the hook.",
        Cause::Denied => "{call} was denied permission, so that work was not done. Allow it, then resume.",
        Cause::Question => "It was waiting for your answer to a question. Resume and answer it.",
        Cause::Plan => "It was waiting for you to approve its plan. Resume and approve or change it.",
        Cause::Refusal => {
            "The model refused the request, and would refuse it again. Reword it in a new conversation."
        }
        Cause::OutputLimit => {
            "The reply hit the output limit, and would hit it again. Ask for less at a time, or raise \
             CLAUDE_CODE_MAX_OUTPUT_TOKENS."
        }
        Cause::Rejected => {
            "The API rejected the request itself, and will reject it again. If its message blames the \
             conversation's history, `xa-archive resume --fresh` starts a new one from its brief."
        }
    }
}

fn get_api_error_advice(error: Option<ApiError>, is_transient: bool) -> &'static str {
    match error.unwrap_or(ApiError::Other) {
        ApiError::RateLimit => {
            "The work stopped on a rate limit (429). Resume once the limit has reset, or hand it to another \
             agent with `xa-archive resume --fresh --agent NAME`."
        }
        ApiError::Overloaded => "The work stopped on an overloaded API (529). Resume in a few minutes.",
        ApiError::Auth => "The work stopped on a rejected login or key. Fix that, then resume.",
        ApiError::Billing => {
            "The work stopped on a billing error. Add credit or raise the spend limit, then resume."
        }
        ApiError::ContextOverflow => {
            "The work stopped on a full context. `xa-archive resume --fresh` starts a new conversation from \
             its brief."
        }
        ApiError::Other if is_transient => "The work stopped on an API error. Resume and ask again.",
        ApiError::Other => {
            "The work stopped on an API error that is not known to be temporary. Read its message before resuming."
        }
    }
}
