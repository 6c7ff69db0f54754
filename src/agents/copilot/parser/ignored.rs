//! The events that are not read, and why.

use crate::agents::coverage::TypeFamily;

#[rustfmt::skip]
pub const EVENTS: TypeFamily = TypeFamily {
    prefix: "",
    ignored: &[
        ("The system prompt, or other standing instructions", &[
            "system.message", "instruction.update", "skill.invoked", "skill.context_delivered",
            "skill.context_delivered_ref", "session.mode_notice_delivered",
        ]),
        ("Repeats a prompt, a call or a result", &[
            "hook.start", "hook.end", "human_response.recorded", "external_tool.requested", "external_tool.completed",
            "subagent.started", "subagent.completed", "subagent.failed", "session.completion_receipt",
            "session.binary_asset",
        ]),
        ("Encloses a request, whose reply is read", &[
            "assistant.turn_start", "assistant.turn_end", "session.compaction_start",
        ]),
        ("A running total of the usage records", &["session.usage_checkpoint"]),
        ("A setting", &[
            "session.mode_changed", "session.permissions_changed", "session.model_deselected",
            "session.auto_mode_resolved", "session.remote_steerable_changed", "session.session_limits_changed",
            "subagent.configured", "subagent.selected", "subagent.deselected", "tool_search.activated",
            "session.schedule_created", "session.schedule_cancelled", "session.schedule_rearmed",
        ]),
        ("A change to a file beside the transcript", &["session.plan_changed", "session.workspace_file_changed"]),
        ("Changes only what the model gets of earlier events", &["session.truncation"]),
        ("Permission requests matter only at the end of a transcript, where they are markers", &[
            "permission.requested", "permission.completed", "permission.carriedForward",
            "permission.messageAuthorization", "permission.messageAuthorizationRead",
            "permission.messageAuthorizationDegraded", "permission.assentDetected",
            "permission.contextualAuthorization",
        ]),
    ],
};
