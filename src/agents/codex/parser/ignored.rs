//! The variants of Codex's protocol types that the parser ignores, and why. The types are in the `protocol`
//! and `history` crates of `openai/codex`.

use crate::agents::coverage::TypeFamily;

/// `RolloutItem`.
#[rustfmt::skip]
pub const RECORDS: TypeFamily = TypeFamily { prefix: "", ignored: &[
    ("tool definitions and context for the model", &["dynamic_tools_updated", "world_state"]),
    ("routing data for the next record", &["inter_agent_communication_metadata"]),
    ("a score for automatic approval", &["security_risk_score"]),
    ("a pointer to the previous response, in the first format", &["state"]),
] };

/// `ResponseItem`.
#[rustfmt::skip]
pub const MODEL_ITEMS: TypeFamily = TypeFamily { prefix: "response_item/", ignored: &[
    ("tool definitions and request settings", &["additional_tools", "configuration_update"]),
    ("encrypted, and repeated by a `compacted` record",
        &["compaction", "compaction_summary", "compaction_trigger", "context_compaction"]),
    ("a Git snapshot for the former /undo", &["ghost_snapshot"]),
] };

/// `EventMsg`. Codex has stopped writing most of these, but older rollouts can have them.
#[rustfmt::skip]
pub const EVENTS: TypeFamily = TypeFamily { prefix: "event_msg/", ignored: &[
    ("repeats a model item or another record", &[
        "agent_reasoning", "agent_reasoning_raw_content", "context_compacted", "plan_update",
        "raw_response_item", "raw_response_completed", "turn_diff", "session_configured",
        "view_image_tool_call", "collab_agent_spawn_end", "collab_agent_interaction_end",
        "collab_waiting_end", "collab_close_end", "collab_resume_end",
    ]),
    ("the start or the progress of something whose end is recorded", &[
        "item_started", "exec_command_begin", "exec_command_output_delta", "terminal_interaction",
        "patch_apply_begin", "patch_apply_updated", "mcp_tool_call_begin", "mcp_tool_call_progress",
        "web_search_begin", "image_generation_begin", "dynamic_tool_call_request",
        "collab_agent_spawn_begin", "collab_agent_interaction_begin", "collab_waiting_begin",
        "collab_close_begin", "collab_resume_begin", "agent_message_content_delta", "plan_delta",
        "reasoning_content_delta", "reasoning_raw_content_delta", "agent_reasoning_section_break",
        "stream_error", "undo_started",
    ]),
    ("a request for approval or input, whose outcome is the call's result", &[
        "exec_approval_request", "apply_patch_approval_request", "request_permissions", "request_user_input",
        "elicitation_request", "elicitation_abandoned", "guardian_assessment",
    ]),
    ("the state of the client or of a connection", &[
        "thread_queue_changed", "auth_recovery_started", "auth_recovery_completed", "environment_connected",
        "environment_disconnected", "mcp_startup_update", "mcp_startup_complete", "hook_started",
        "hook_completed", "deprecation_notice", "shutdown_complete", "realtime_conversation_started",
        "realtime_conversation_realtime", "realtime_conversation_closed", "realtime_conversation_sdp",
        "realtime_conversation_list_voices_response",
    ]),
    ("the provider's routing and moderation",
        &["model_reroute", "model_verification", "turn_moderation_metadata", "safety_buffering"]),
] };

/// `TurnItem`.
#[rustfmt::skip]
pub const TURN_ITEMS: TypeFamily = TypeFamily { prefix: "item/", ignored: &[
    ("repeats a model item or another record",
        &["Reasoning", "ContextCompaction", "WebSearch", "ImageGeneration"]),
] };

/// `ExtensionItem`.
pub const EXTENSIONS: TypeFamily = TypeFamily { prefix: "item/Extension/", ignored: &[] };

/// `SubAgentActivityKind`.
#[rustfmt::skip]
pub const SUBAGENT_ACTIVITIES: TypeFamily = TypeFamily { prefix: "item/SubAgentActivity/", ignored: &[
    ("the subagent's own rollout records it", &["interacted", "interrupted", "completed"]),
] };

/// `TurnAbortReason`.
pub const ABORT_REASONS: TypeFamily = TypeFamily { prefix: "event_msg/turn_aborted/", ignored: &[] };

/// `RetainedContextEvent`.
#[rustfmt::skip]
pub const RETAINED_CONTEXT: TypeFamily = TypeFamily { prefix: "retained_context/", ignored: &[
    ("repeats a message, for automatic approval", &["accepted_file_audio", "delivered_assistant_message"]),
] };

/// `RealtimeItemContent`.
#[rustfmt::skip]
pub const REALTIME_ITEMS: TypeFamily = TypeFamily { prefix: "realtime_item/", ignored: &[
    ("the state of a voice connection", &["realtime_session_started", "realtime_session_closed", "frame"]),
    ("repeats a message or a transcript segment",
        &["bem_item_promoted", "turn_input_accepted", "session_input_saved"]),
] };

/// The blocks of messages, reasoning and tool output, and those of MCP.
#[rustfmt::skip]
pub const BLOCKS: TypeFamily = TypeFamily { prefix: "block/", ignored: &[
    ("has no text", &[
        "image", "local_image", "input_image", "inputImage", "audio", "local_audio", "input_audio",
        "inputAudio", "encrypted_content",
    ]),
    ("the prompt's text names it", &["skill", "mention"]),
] };
