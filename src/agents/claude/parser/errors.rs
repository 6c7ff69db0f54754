//! Claude Code's codes for API errors.

use crate::model::api_error::{ApiError, ErrorCode};
use crate::model::verdict::Cause;

/// Interprets the `error` field of a failed reply. The hooks reference lists the codes under `StopFailure`.
pub fn parse_error_code(code: &str) -> ErrorCode {
    match code {
        "rate_limit" => ErrorCode::Kind(ApiError::RateLimit),
        "overloaded" => ErrorCode::Kind(ApiError::Overloaded),
        "billing_error" => ErrorCode::Kind(ApiError::Billing),
        "authentication_failed" | "oauth_org_not_allowed" | "account_on_hold" | "cloud_credential_error" => {
            ErrorCode::Kind(ApiError::Auth)
        }
        "invalid_request" | "model_not_found" => ErrorCode::Permanent(Cause::Rejected),
        "max_output_tokens" => ErrorCode::Permanent(Cause::OutputLimit),
        "server_error" => ErrorCode::Transient,
        "unknown" | "" => ErrorCode::Unspecific,
        _ => ErrorCode::Unrecognized,
    }
}
