use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::secret_removal::remove_secret;
use crate::cli::context::{Context, FormatOptions, parse_filter, warn};
use crate::output::table::{Format, RowWriter};
use crate::redaction::catalog::SecretCatalog;
use crate::redaction::listing::ArchivedSecret;
use crate::util::command::Argument::{Literal, Selector};
use crate::util::command::format_command;
use crate::util::time::format_local_time;

/// List the keys, tokens and passwords in the archive, to rotate them, or remove one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xa-archive secrets
  xa-archive secrets project=billing 'created>30d'
  xa-archive secrets --where 3fa94c07b1
  xa-archive secrets --remove 3fa94c07b1")]
pub struct Args {
    /// List only the secrets in the sessions that match this filter
    filter: Vec<String>,
    /// Show the passages that hold the secret with this id, masked
    #[arg(long = "where", value_name = "ID", conflicts_with = "filter")]
    locate: Option<String>,
    /// Permanently replace the secret with this id in every file of the archive
    #[arg(long, value_name = "ID", conflicts_with_all = ["filter", "locate", "json", "csv"])]
    remove: Option<String>,
    /// Do not ask for confirmation
    #[arg(long, short, requires = "remove")]
    yes: bool,
    #[command(flatten)]
    output: FormatOptions,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let filter = parse_filter(&self.filter)?;
        let mut archive = context.open_refreshed_archive()?;
        let mut catalog = SecretCatalog::default();
        catalog.update(&mut archive)?;
        if let Some(id) = &self.remove {
            let secret = catalog.find_secret(id)?;
            catalog.require_removable(&archive, &secret)?;
            return remove_secret(context, &mut archive, &secret, self.yes);
        }
        let mut rows = RowWriter::new(&mut context.out, self.output.format());
        let is_table = self.output.format() == Format::Table;
        let format_time =
            |ts: Option<f64>| if is_table { json!(ts.map(format_local_time)) } else { json!(ts) };
        if let Some(id) = &self.locate {
            let columns = ["conversation", "time", "source", "excerpt"];
            rows.set_columns(&columns.map(|name| if is_table { name.to_uppercase() } else { name.into() }));
            for location in catalog.locate_secret(&archive, &catalog.find_secret(id)?)? {
                rows.write_row(vec![
                    json!(location.conversation),
                    format_time(location.ts),
                    json!(location.source),
                    json!(location.excerpt),
                ])?;
            }
            return Ok(rows.finish()?);
        }
        let secrets = catalog.list_secrets(&archive, &filter)?;
        if is_table {
            rows.set_columns(&["ID", "KIND", "PREVIEW", "CONVERSATIONS", "FIRST SEEN", "LAST SEEN"]);
        } else {
            rows.set_columns(&[
                "id",
                "kind",
                "preview",
                "conversation_count",
                "first_seen",
                "last_seen",
                "command",
            ]);
        }
        for secret in &secrets {
            let ArchivedSecret { id, kind, preview, .. } = secret;
            let mut row = vec![json!(id), json!(kind), json!(preview), json!(secret.conversations.len())];
            row.extend([format_time(secret.first_seen), format_time(secret.last_seen)]);
            if !is_table {
                row.push(Value::String(format_where_command(id)));
            }
            rows.write_row(row)?;
        }
        rows.finish()?;
        match secrets.first() {
            None => warn("no secret was found"),
            Some(secret) if is_table => {
                writeln!(context.out, "\nTo see where one is: {}", format_where_command(&secret.id))?
            }
            Some(_) => {}
        }
        Ok(())
    }
}

fn format_where_command(id: &str) -> String {
    format_command(&[Literal("xa-archive secrets --where"), Selector(id)])
}
