//! Runs user-supplied SQL, restricted to reading.

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;
use serde_json::Value;

use super::Index;
use crate::error::{ArchiveError, Result};

/// Converts a SQLite value to JSON. A blob becomes a hexadecimal string.
pub fn to_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Blob(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into(),
    }
}

/// The SQLite authorizer that denies `ATTACH`, transactions and all but a few read-only pragmas.
fn authorize_read_only(context: AuthContext) -> Authorization {
    const ALLOWED_PRAGMAS: [&str; 9] = [
        "table_info",
        "table_xinfo",
        "table_list",
        "index_list",
        "index_info",
        "integrity_check",
        "quick_check",
        "data_version",
        "page_size",
    ];
    match context.action {
        AuthAction::Attach { .. } | AuthAction::Transaction { .. } | AuthAction::Savepoint { .. } => {
            Authorization::Deny
        }
        AuthAction::Pragma { pragma_name, .. }
            if !ALLOWED_PRAGMAS.contains(&&*pragma_name.to_lowercase()) =>
        {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }
}

impl Index {
    /// Runs the read-only statement `sql` and calls `visit` with each row. Returns the column names.
    pub fn run_user_sql<E: From<ArchiveError>>(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(&[String], Vec<Value>) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        let convert_error = |error: rusqlite::Error| match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) => ArchiveError::ForbiddenSql,
            _ if matches!(error, rusqlite::Error::MultipleStatement) => ArchiveError::ForbiddenSql,
            _ => error.into(),
        };
        self.enlarge_cache()?;
        super::math::register_math_functions(&self.db).map_err(convert_error)?;
        self.db.authorizer(Some(authorize_read_only)).map_err(convert_error)?;
        let authorization = self.db.prepare(sql).map(drop);
        self.db.authorizer(None::<fn(AuthContext) -> Authorization>).map_err(convert_error)?;
        let mut statement = authorization.and_then(|()| self.db.prepare(sql)).map_err(convert_error)?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(ArchiveError::ForbiddenSql.into());
        }
        let columns: Vec<String> = statement.column_names().map(Into::into).collect();
        let mut rows = statement.query([]).map_err(convert_error)?;
        while let Some(row) = rows.next().map_err(convert_error)? {
            visit(&columns, (0..columns.len()).map(|index| to_json(row.get_ref_unwrap(index))).collect())?;
        }
        Ok(columns)
    }
}
