use anyhow::Result;

use crate::cli::context::{Context, print_ingest_warnings};

/// Set a session's label
#[derive(clap::Args)]
pub struct Label {
    /// A session id or id prefix, a name, a label or a conversation id
    session: String,
    /// The new label
    #[arg(required_unless_present = "clear")]
    label: Vec<String>,
    /// Remove the label
    #[arg(long, conflicts_with = "label")]
    clear: bool,
}

/// Hide a session from listings; `query --all` still shows it
#[derive(clap::Args)]
pub struct Hide {
    /// A session id or id prefix, a name, a label or a conversation id
    session: String,
    /// Show the session in listings again
    #[arg(long)]
    clear: bool,
}

impl Label {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut archive = context.open_refreshed_archive()?;
        archive.label(&archive.session(&self.session)?, Some(&self.label.join(" ")))?;
        print_ingest_warnings(&archive.update_index()?);
        Ok(())
    }
}

impl Hide {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut archive = context.open_refreshed_archive()?;
        archive.hide(&archive.session(&self.session)?, !self.clear)?;
        print_ingest_warnings(&archive.update_index()?);
        Ok(())
    }
}
