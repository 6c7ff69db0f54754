//! Advice on what to do about a live session.

use crate::model::activity::{Activity, Wait};
use crate::model::api_error::ApiError;
use crate::model::verdict::LastState;
use crate::util::command::Argument::{Literal, OptionValue};
use crate::util::command::format_command;
use crate::util::text::truncate_to_line;

/// Returns a paragraph of advice on `activity`.
pub fn build_live_advice(activity: &Activity, stalled: bool) -> String {
    let subject = activity
        .describe_operation()
        .map(|text| format!(" ({})", truncate_to_line(&text, 200)))
        .unwrap_or_default();
    let next_step = match activity.state {
        LastState::AwaitingPermission => match activity.waiting_for {
            Some(Wait::Plan) => "It is blocked until the plan is approved or refused.",
            _ => "It is blocked until you answer.",
        },
        LastState::ApiError => get_api_error_advice(activity),
        _ if stalled => {
            "It has written nothing for unusually long. Slow work looks the same as a hang, so look before you interrupt it."
        }
        _ if activity.state.is_working() => "It needs nothing from you.",
        LastState::Unknown => "Nothing shows what it is doing.",
        _ => "It is ready for a prompt.",
    };
    let attach_hint = match &activity.tmux {
        Some(target) => {
            format!(
                " Reach it with `{}`.",
                format_command(&[Literal("tmux attach"), OptionValue("-t", target)])
            )
        }
        None => String::new(),
    };
    format!("The session is live: {}{subject}. {next_step}{attach_hint}", activity.describe(stalled))
}

fn get_api_error_advice(activity: &Activity) -> &'static str {
    match activity.api_error {
        Some(ApiError::RateLimit) => "Once the limit has reset, ask it to go on unless it has by itself.",
        Some(ApiError::Overloaded) => "Wait, then ask it to go on.",
        Some(ApiError::Auth) => "Log in again, then ask it to go on.",
        Some(ApiError::Billing) => "Add credit or raise the spend limit, then ask it to go on.",
        Some(ApiError::ContextOverflow) => "Compact the conversation, or start a new one.",
        _ if activity.cause.is_some() => "The same request would fail again, so change it or rewind.",
        _ if activity.is_transient => "Ask it to go on.",
        _ => "The error is not known to be temporary, so read it before you ask again.",
    }
}
