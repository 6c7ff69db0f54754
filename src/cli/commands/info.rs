use crate::archive::Archive;
use crate::index::query::SessionRow;
use crate::output;
use anyhow::{Context as _, Result};

use crate::cli::context::Context;

/// Show why a session ended, and what to do next
#[derive(clap::Args)]
pub struct Args {
    /// A session id or id prefix, a name, a label or a conversation id [default: the session that ended last]
    session: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let archive = context.open_refreshed_archive()?;
        let postmortem =
            archive.postmortem(&resolve_session_or_latest(&archive, self.session.as_deref())?)?;
        if self.json {
            context.print_json(&postmortem)
        } else {
            Ok(output::postmortem::write_postmortem(&mut context.out, &postmortem)?)
        }
    }
}

/// Returns the session that `selector` names, or with `None` the one that ended last.
pub fn resolve_session_or_latest(archive: &Archive, selector: Option<&str>) -> Result<SessionRow> {
    let Some(selector) = selector else {
        return archive.latest_ending()?.context("no session has ended yet");
    };
    Ok(archive.session(selector)?)
}
