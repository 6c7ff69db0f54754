//! Renders the plan of an `undo`.

use std::io::{self, Write};
use std::path::Path;

use super::terminal::sanitize_line;
use crate::operations::undo::{Refusal, UndoPlan, UndoStep};

/// Writes one line for each file of `plan`, with paths relative to `cwd`.
pub fn write_plan(out: &mut impl Write, plan: &UndoPlan, cwd: &Path) -> io::Result<()> {
    let mut write_line = |action: &str, path: &Path, detail: &str| {
        let path = path.strip_prefix(cwd).ok().filter(|path| !path.as_os_str().is_empty()).unwrap_or(path);
        let separator = if detail.is_empty() { "" } else { ": " };
        writeln!(out, "{}", sanitize_line(&format!("{action:10}{}{separator}{detail}", path.display())))
    };
    for step in &plan.steps {
        let (action, detail) = describe_step(step);
        write_line(action, &step.get_location(), &detail)?;
    }
    for (path, refusal) in &plan.refusals {
        let (action, detail) = describe_refusal(refusal);
        write_line(action, path, &detail)?;
    }
    for path in &plan.unobserved_paths {
        write_line(
            "skip",
            path,
            "only the transcript shows a change; `xa-archive file` may have an earlier version",
        )?;
    }
    for (path, reason) in &plan.omissions {
        write_line("skip", path.as_ref(), &format!("not recorded ({})", reason.describe()))?;
    }
    Ok(())
}

fn describe_step(step: &UndoStep) -> (&'static str, String) {
    match (&step.current, &step.restored) {
        (_, None) => ("delete", String::new()),
        (None, _) => ("recreate", String::new()),
        _ if step.is_merged => ("merge", "later changes are kept".into()),
        (Some(current), Some(restored)) if current.mode != restored.mode => {
            ("restore", format!("mode {:o} to {:o}", current.mode, restored.mode))
        }
        _ => ("restore", String::new()),
    }
}

fn describe_refusal(refusal: &Refusal) -> (&'static str, String) {
    match refusal {
        Refusal::Conflict(reason) => ("conflict", reason.clone()),
        Refusal::Uncertain(uncertainty) => {
            ("skip", format!("uncertain ({}); name it to undo it", uncertainty.describe()))
        }
        Refusal::Unrecorded(reason) => {
            ("refuse", format!("its exact bytes are not recorded ({})", reason.describe()))
        }
        Refusal::RemovedSecret => ("refuse", "a secret was removed from the archive's copy".into()),
        Refusal::MayReplace(lost) => {
            let name = lost.file_name().unwrap_or_default().display();
            ("skip", format!("it may have been made from {name}; name it to delete it"))
        }
        Refusal::Damaged(cause) => ("refuse", cause.clone()),
    }
}
