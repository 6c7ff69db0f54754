//! Finds the conversation that best matches some words, and prints its prompts.
//!
//! `cargo run --example search_and_read -- flaky login test` reads the archive that `xa-archive` uses.

use std::error::Error;

use xa_archive::{Archive, ArchiveConfig, Part, SearchOptions, SearchQuery};

fn main() -> Result<(), Box<dyn Error>> {
    let words = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let mut archive = Archive::open(ArchiveConfig::from_env(None, None)?)?;
    archive.refresh()?;

    let hits = archive.search(&SearchQuery::words(&words)?, &SearchOptions::default())?;
    let best_hit = hits.first().ok_or(format!("no conversation matches `{words}`"))?;
    println!("conversation {}", best_hit.conversation_id);
    for logged in archive.for_session(&best_hit.conversation_id)?.entries()? {
        for part in logged?.entry.parts {
            if let Part::Prompt(text) = part {
                // Debug formatting escapes the control characters that a transcript may contain.
                println!("{text:?}");
            }
        }
    }
    Ok(())
}
