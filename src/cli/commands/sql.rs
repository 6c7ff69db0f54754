use crate::output::table::RowWriter;
use anyhow::Result;

use crate::cli::context::{Context, FormatOptions};

/// Run read-only SQL on the index
#[derive(clap::Args)]
#[command(after_help = "\
Tables: sessions, overlays, forensics, conversations, session_conversations, messages, tool_calls,
usage, problems. The view session_list adds labels and readable times to sessions.

Example:
  xa-archive sql \"SELECT name, count(*) FROM tool_calls WHERE is_error GROUP BY 1\"")]
pub struct Args {
    /// One read-only SQL statement
    statement: String,
    #[command(flatten)]
    output: FormatOptions,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut archive = context.open_refreshed_archive()?;
        let mut rows = RowWriter::new(&mut context.out, self.output.format());
        let columns = archive.sql(&self.statement, |columns, values| {
            anyhow::Ok(rows.set_columns(columns).write_row(values)?)
        })?;
        rows.set_columns(&columns);
        Ok(rows.finish()?)
    }
}
