//! Redaction and output helpers that `report`, `export` and `mcp` share.

use std::io::Write;
use std::path::Path;

use crate::archive::Archive;
use crate::index::filter::{Field, Filter};
use crate::index::query::Query;
use crate::index::selector::Select;
use crate::output::brief;
use crate::output::export::OutputError;
use crate::output::export::destination::write_file;
use crate::redaction::catalog::SecretCatalog;
use crate::redaction::reader::RedactingReader;
use anyhow::Result;

use super::context::Context;

#[derive(clap::Args)]
pub struct RedactionOptions {
    /// Do not mask keys, tokens and passwords
    #[arg(long)]
    no_redact: bool,
}

impl RedactionOptions {
    /// Creates the catalog for a [`RedactingReader`], or `None` with `--no-redact`.
    pub fn create_catalog(&self) -> Option<SecretCatalog> {
        (!self.no_redact).then(SecretCatalog::default)
    }
}

/// Builds the query for the one session that `selector` names, even if it is hidden.
pub fn build_session_query(archive: &Archive, selector: &str) -> Result<Query> {
    let row = archive.session(selector)?;
    let conditions = vec![Filter::is(Field::Id, &row.record.id), Filter::is(Field::Host, &row.host)];
    Ok(Query::every(Filter::All(conditions)))
}

/// Renders the brief of the conversation that `selector` names.
pub fn render_brief(archive: &RedactingReader, selector: &(impl Select + ?Sized)) -> Result<String> {
    let redaction = archive.redaction();
    if redaction.is_on() {
        // This learns the secrets in the lines that are not archived yet.
        archive.for_session(selector)?;
    }
    let parts = archive.build_brief(selector, &|text| brief::shorten_prompt(text, redaction))?;
    Ok(brief::render_brief(&parts, redaction))
}

/// Calls `write` on the file at `path`, or on stdout if `path` is `None` or `-`.
pub fn write_output<T>(
    context: &mut Context,
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<T, OutputError>,
) -> Result<T> {
    match path.filter(|path| *path != "-") {
        Some(path) => Ok(write_file(&context.config, path, write)?),
        // Unwrap the error, so that callers can downcast it to detect a closed pipe or a damaged index.
        None => write(&mut context.out).map_err(|error| match error {
            OutputError::Archive(error) => error.into(),
            OutputError::Write(error) => error.into(),
        }),
    }
}
