//! The types in Claude Code's transcripts that the parser ignores, and why. The format has no public
//! definition, so the names come from its documentation, its published package and transcripts of many versions.

use crate::agents::coverage::TypeFamily;

/// The `type` of a line.
#[rustfmt::skip]
pub const RECORDS: TypeFamily = TypeFamily { prefix: "", ignored: &[
    ("read as a file event, a change of directory or a marker",
        &["file-history-snapshot", "file-history-delta", "last-prompt", "relocated", "worktree-state"]),
    ("a setting or a label of the session", &[
        "permission-mode", "mode", "agent-name", "agent-color", "agent-setting", "tag", "atis-latch",
        "session-owner", "bridge-session", "tools-used",
    ]),
    ("a copy of a request to the API", &["api-request-blob", "api-request-route", "api-request-shape"]),
    ("repeats a tool call or its result",
        &["pr-link", "call-started", "declined-call", "speculation-accept"]),
    ("the state of a published artifact",
        &["frame-link", "artifact-autoreact-ledger", "artifact-comment-monitor"]),
    ("tracks what the model's context holds",
        &["content-replacement", "marble-origami-commit", "marble-origami-snapshot"]),
    ("counts the agent's share of each file", &["attribution-snapshot"]),
    ("a workflow's journal, which repeats its subagents' transcripts", &["started", "result"]),
] };

/// The `subtype` of a `system` line.
#[rustfmt::skip]
pub const SYSTEM_SUBTYPES: TypeFamily = TypeFamily { prefix: "system/", ignored: &[
    ("read as a marker", &["stop_hook_summary"]),
    ("the next line has the summary, or there is none", &["compact_boundary", "microcompact_boundary"]),
    ("the progress of a hook or a task; early versions give it no subtype", &[
        "", "hook_started", "hook_progress", "hook_response", "task_started", "task_progress", "task_updated",
        "task_notification", "background_tasks_changed", "control_request_progress", "thinking_tokens",
    ]),
    ("the state of the client", &[
        "init", "session_start", "status", "session_state_changed", "bridge_status", "bridge_state",
        "commands_changed", "plugin_install", "files_persisted", "file_snapshot", "memory_saved",
        "elicitation_complete", "worker_shutting_down", "agents_killed", "mirror_error",
    ]),
    ("repeats an API error or a tool's result", &["api_retry", "permission_denied"]),
] };

/// The `operation` of a `queue-operation` line.
#[rustfmt::skip]
pub const QUEUE_OPERATIONS: TypeFamily = TypeFamily { prefix: "queue-operation/", ignored: &[
    ("the prompt follows as a message or an attachment", &["dequeue", "remove"]),
] };

/// The `type` of an attachment.
#[rustfmt::skip]
pub const ATTACHMENTS: TypeFamily = TypeFamily { prefix: "attachment/", ignored: &[
    ("a reminder to the model", &[
        "total_tokens_reminder", "task_reminder", "todo_reminder", "todo", "silent_turn_reminder",
        "batching_reminder_sent", "bash_output_audience_note", "read_truncation_notice",
        "compaction_reminder", "verify_plan_reminder", "critical_system_reminder", "context_efficiency",
        "token_usage", "output_token_usage", "date", "date_change",
    ]),
    ("a hook's output for the model, or its status", &[
        "hook_success", "hook_additional_context", "hook_system_message", "hook_non_blocking_error",
        "hook_blocking_error", "hook_error_during_execution", "hook_cancelled", "hook_permission_decision",
        "async_hook_response",
    ]),
    ("read as a marker", &["budget_usd", "hook_stopped_continuation"]),
    ("instructions, or the tools and skills on offer", &[
        "output_style", "output_style_instructions", "instructions", "environment", "session_context",
        "prompt_snapshot", "nested_memory", "relevant_memories", "ultramemory", "skill_listing",
        "dynamic_skill", "invoked_skills", "agent_listing_delta", "deferred_tools_delta",
        "deferred_tools_record", "mcp_instructions_delta", "advisor_tool", "command_permissions",
        "team_context",
    ]),
    ("a system prompt that the Entire CLI has blanked", &["entire_blanked_prompt_snapshot"]),
    ("a mode or a setting", &[
        "plan_mode", "plan_mode_exit", "plan_mode_reentry", "auto_mode", "auto_mode_exit", "model",
        "ultrathink_effort", "ultra_effort_enter", "ultra_effort_exit", "credential_org",
        "remote_session_change", "thinking_drop", "autocheckpointing",
    ]),
    ("a file or an editor's state, which is not a message", &[
        "file", "edited_text_file", "edited_image_file", "already_read_file", "compact_file_reference",
        "pdf_reference", "plan_file_reference", "directory", "mcp_resource", "diagnostics",
        "opened_file_in_ide", "selected_lines_in_ide",
    ]),
    ("repeats a prompt, a call or a notification", &[
        "agent_mention", "skill_mention", "workflow_keyword_request", "goal_status", "structured_output",
        "task_status", "task_progress", "background_task_status", "teammate_shutdown_batch",
    ]),
] };

/// The `data.type` of a `progress` line.
#[rustfmt::skip]
pub const PROGRESS_TYPES: TypeFamily = TypeFamily { prefix: "progress/", ignored: &[
    ("the progress of a hook, or of a tool whose result is recorded", &[
        "hook_progress", "bash_progress", "powershell_progress", "mcp_progress", "query_update",
        "search_results_received", "waiting_for_task",
    ]),
] };

/// The `type` of a block in a message or in a tool's result.
#[rustfmt::skip]
pub const BLOCKS: TypeFamily = TypeFamily { prefix: "block/", ignored: &[
    ("has no readable text", &["image", "document", "redacted_thinking", "container_upload"]),
    ("names a tool that was loaded or removed", &["tool_reference", "tool_addition", "tool_removal"]),
    ("a `system` line reports the change of model", &["fallback"]),
] };
