//! Codex's codes for API errors.

use crate::model::api_error::{ApiError, ErrorCode};
use crate::model::verdict::Cause;

/// Interprets the name of a variant of Codex's `CodexErrorInfo`.
pub fn parse_error_code(code: &str) -> ErrorCode {
    match code {
        "usage_limit_exceeded" | "rate_limit_exceeded" => ErrorCode::Kind(ApiError::RateLimit),
        "context_window_exceeded" => ErrorCode::Kind(ApiError::ContextOverflow),
        "server_overloaded" | "flex_unavailable" | "policy_capacity_unavailable" => {
            ErrorCode::Kind(ApiError::Overloaded)
        }
        "unauthorized" => ErrorCode::Kind(ApiError::Auth),
        "api_key_spend_limit_exceeded"
        | "project_spend_limit_exceeded"
        | "organization_spend_limit_exceeded"
        | "gateway_spend_limit_exceeded" => ErrorCode::Kind(ApiError::Billing),
        "session_budget_exceeded" => ErrorCode::Permanent(Cause::Budget),
        "inference_hook_denied" => ErrorCode::Permanent(Cause::Hook),
        "too_many_denials" => ErrorCode::Permanent(Cause::Denied),
        "cyber_policy" | "bio_policy" | "misalignment_policy_violation" | "invalid_prompt" => {
            ErrorCode::Permanent(Cause::Refusal)
        }
        "model_not_found" | "bad_request" => ErrorCode::Permanent(Cause::Rejected),
        "internal_server_error"
        | "response_stream_connection_failed"
        | "response_stream_disconnected"
        | "response_too_many_failed_attempts" => ErrorCode::Transient,
        // `http_connection_failed` also stands for any unexpected status, and for denied access.
        "http_connection_failed"
        | "sandbox_error"
        | "active_turn_not_steerable"
        | "thread_rollback_failed"
        | "other"
        | "" => ErrorCode::Unspecific,
        _ => ErrorCode::Unrecognized,
    }
}
