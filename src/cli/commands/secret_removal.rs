//! `secrets --remove`.

use std::io::Write;

use anyhow::{Result, bail};

use crate::cli::context::{Context, confirm, warn};
use crate::redaction::listing::ArchivedSecret;
use crate::util::text::format_count;
use crate::{Archive, SecretRemovalPlan};

/// Shows what removing `secret` changes, and removes it. Asks first, unless `is_confirmed`.
pub fn remove_secret(
    context: &mut Context,
    archive: &mut Archive,
    secret: &ArchivedSecret,
    is_confirmed: bool,
) -> Result<()> {
    let plan = archive.plan_secret_removal(&secret.values.join("\n"))?;
    let ArchivedSecret { id, kind, preview, .. } = secret;
    if plan.files.is_empty() {
        bail!(
            "no archived file has secret {id} in a form that can be replaced; `forget` its conversations instead"
        );
    }
    let files = format_count(plan.files.len(), "file");
    context.print_line(&format!("The {kind} {preview} is to be replaced with asterisks in {files}:"))?;
    for line in describe_plan(&plan) {
        context.print_line(&line)?;
    }
    context.out.flush()?;
    if !is_confirmed {
        warn("this edits every version of those files, and cannot be undone");
        if !confirm("Remove?")? {
            bail!("nothing was removed; --yes skips the confirmation");
        }
    }
    archive.remove_secret(&plan)?;
    context.print_line(&format!("Removed secret {id} from {files}. Rotate it, if you have not yet."))?;
    for file in &plan.source_files {
        context.print_line(&format!("Still at its source: {}", file.display()))?;
    }
    super::sync::print_store_reminder(context)
}

fn describe_plan(plan: &SecretRemovalPlan) -> Vec<String> {
    let mut lines = Vec::new();
    for file in &plan.files {
        let mut details = format_count(file.occurrence_count, "occurrence");
        if file.signature_count > 0 {
            details +=
                &format!(", and the signature of {}", format_count(file.signature_count, "thinking block"));
        }
        if file.has_hash_as_name {
            details += "; its name, a hash of the original paste, stays";
        }
        lines.push(format!("  {} ({details})", file.location.display()));
    }
    lines
}
