//! Times each library entry point on an archive that has been ingested, for `run.py --library`.
//!
//! Usage: `library STATE_DIR CLAUDE_DIR`. Prints `{call: median seconds}`. `BENCH_FILTER`,
//! `BENCH_FILE`, `BENCH_SESSION` and `BENCH_WORD` hold what to ask for.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use xa_archive::{
    Archive, ArchiveConfig, ArchiveError, Field, Filter, Query, RestoreOptions, SearchOptions, SearchQuery,
};

const RUNS: usize = 9;
/// About what one reply of the MCP server holds.
const PAGE: usize = 20;

fn main() -> Result<()> {
    let directories: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let [state_dir, claude_dir] = &directories[..] else {
        eprintln!("usage: library STATE_DIR CLAUDE_DIR; benches/run.py makes the archives");
        return Ok(());
    };
    let config = ArchiveConfig::new(claude_dir, state_dir);
    let mut archive = Archive::open(config.clone())?;
    let asked = |name| std::env::var(name).unwrap_or_default();
    let query = Query {
        filter: Filter::parse(&asked("BENCH_FILTER"), xa_archive::now())?,
        limit: PAGE,
        ..Query::default()
    };
    let (session, word) =
        (asked("BENCH_SESSION"), SearchQuery::words(&asked("BENCH_WORD")).map_err(anyhow::Error::msg)?);
    let options = SearchOptions { limit: PAGE, ..SearchOptions::default() };
    let scratch = tempfile::tempdir()?;
    let restores = Cell::new(0);
    let to_new_directory = || {
        let to = Some(scratch.path().join(restores.replace(restores.get() + 1).to_string()));
        RestoreOptions { to, ..RestoreOptions::default() }
    };

    type Call<'a> = &'a dyn Fn(&mut Archive) -> Result<usize, ArchiveError>;
    let calls: [(&str, Call); 17] = [
        ("open", &|_| Archive::open(config.clone()).map(|_| 1)),
        ("refresh", &|archive| Ok(archive.refresh()?.indexed)),
        ("mirror", &|archive| Ok(archive.mirror(None)?.unchanged)),
        ("reconcile", &|archive| Ok(archive.reconcile(None)?.len())),
        ("query", &|archive| Ok(archive.query(&query)?.len())),
        ("count_by", &|archive| Ok(archive.count_by(&query, Field::LastState)?.len())),
        ("records", &|archive| Ok(archive.records()?.len())),
        ("stats", &|archive| Ok(archive.totals(&Default::default())?.len())),
        ("postmortem", &|archive| Ok(archive.postmortem(&archive.session(&session)?)?.timeline.len())),
        ("search", &|archive| Ok(archive.search(&word, &options)?.len())),
        ("status", &|archive| archive.status(xa_archive::now()).map(|_| 1)),
        ("brief", &|archive| archive.brief(&session).map(|_| 1)),
        ("file_history", &|archive| archive.file_history(&asked("BENCH_FILE"), "/".as_ref()).map(|_| 1)),
        ("for_session", &|archive| Ok(archive.for_session(&session)?.subagents.len())),
        ("read", &|archive| Ok(archive.for_session(&session)?.all_entries()?.take(PAGE).count())),
        ("entries", &|archive| Ok(archive.for_session(&session)?.entries()?.count())),
        ("restore", &|archive| Ok(archive.restore(&session, &to_new_directory())?.restored.len())),
    ];
    let mut medians = serde_json::Map::new();
    for (name, call) in calls {
        let mut seconds = Vec::new();
        for _ in 0..RUNS {
            let start = Instant::now();
            black_box(call(&mut archive)?);
            seconds.push(start.elapsed().as_secs_f64());
        }
        seconds.sort_by(f64::total_cmp);
        medians.insert(name.into(), seconds[RUNS / 2].into());
    }
    println!("{}", serde_json::Value::Object(medians));
    Ok(())
}
