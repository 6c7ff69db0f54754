//! Explains a reason in one paragraph: what it means, and what to do next.

use crate::model::forensics::Forensics;
use crate::model::verdict::{Reason, State};
use crate::util::text::truncate_to_line;

pub const MEMORY_ADVICE: &str = "Running the same thing again will fail the same way: add swap, use less memory or split the work, then resume.";

const SIGKILL_ADVICE: &str = " Exit code 137 is SIGKILL, which often means memory ran out: check the kernel log \
    (`journalctl -k`), and free memory or add swap before retrying.";

/// Explains an ending from xa's signals alone, for a person or an agent.
pub fn synthesize_diagnosis(
    state: State,
    reason: Option<Reason>,
    forensics: Option<&Forensics>,
    oom_markers: &[String],
) -> String {
    let exit_code = forensics.and_then(|forensics| forensics.last_tool_exit_code);
    let call = forensics.and_then(describe_call);
    let last_call = call.map(|call| format!(" The last tool call was {call}.")).unwrap_or_default();
    let sigkill = if exit_code == Some(137) { SIGKILL_ADVICE } else { "" };
    let text = match reason {
        _ if state == State::Live => "The session is still running.",
        _ if state == State::Unknown => {
            "No ending is on record, and it cannot be seen running from here. If it ran in a container or on \
             another machine, check that it has stopped there before you resume it."
        }
        _ if reason == Some(Reason::OomKilled) || (exit_code == Some(137) && !oom_markers.is_empty()) => {
            let output = format!(" The output shows '{}'.", oom_markers.join("', '"));
            let output = if oom_markers.is_empty() { "" } else { &output };
            &format!("The evidence suggests that memory ran out.{last_call}{output} {MEMORY_ADVICE}")
        }
        Some(Reason::Interrupted) => &format!(
            "The last turn was interrupted.{last_call} That can be Esc, a remote stop or a bridge reset, so \
             check that it was meant before resuming.{sigkill}"
        ),
        Some(Reason::ToolCrash) => &format!(
            "A tool failed in the last turn, and the agent itself then shut down in order.{last_call}{sigkill} \
             Fix the failure, or resume and ask for it to be fixed."
        ),
        Some(Reason::CleanExit) => "The session closed normally, and is safe to resume.",
        Some(Reason::Abrupt) => {
            let has_interrupt = forensics.is_some_and(|forensics| forensics.user_interrupted);
            let interrupt = if has_interrupt { " Its transcript holds an interrupt too." } else { "" };
            &format!(
                "The session stopped without shutting down: a killed pane, a reboot or a crash.{interrupt} \
                 Resume it, and check whether its last step took effect."
            )
        }
        Some(Reason::Replaced) => {
            "A newer tmux session has its name, so this one is over. Resume it under another name."
        }
        Some(Reason::Missing) => {
            "Its pane log is gone, so the ending cannot be read. A kept transcript can still be resumed."
        }
        _ => "Nothing on record shows how it ended. Read the end of the conversation before resuming.",
    };
    text.into()
}

/// Formats the last tool call, as in ``Bash `make test` (exit code 2)``.
pub fn describe_call(forensics: &Forensics) -> Option<String> {
    let mut text = truncate_to_line(forensics.last_tool_name.as_deref().unwrap_or(""), 80);
    if let Some(command) = forensics.last_tool_command.as_deref().filter(|command| !command.is_empty()) {
        text += &format!(" `{}`", truncate_to_line(command, 200));
    }
    if let Some(code) = forensics.last_tool_exit_code {
        text += &format!(" (exit code {code})");
    }
    if text.is_empty() { None } else { Some(text.trim_start().into()) }
}
