//! Prints why each unfinished session of the last week ended.
//!
//! `cargo run --example unfinished_sessions` reads the archive that `xa-archive` uses.

use std::error::Error;

use xa_archive::{Archive, ArchiveConfig, Filter, Query};

fn main() -> Result<(), Box<dyn Error>> {
    let mut archive = Archive::open(ArchiveConfig::from_env(None, None)?)?;
    archive.refresh()?;

    let filter = Filter::parse("unfinished gone>7d", xa_archive::now())?;
    for session in archive.query(&Query { filter, ..Query::default() })? {
        // Debug formatting escapes the control characters that a transcript may contain.
        println!("{}: {:?}", session.record.id, archive.postmortem(&session)?.diagnosis);
    }
    Ok(())
}
