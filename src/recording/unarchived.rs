//! Agent directories of this user that the archive does not read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::agents::registry::Agent;
use crate::config::ArchiveConfig;
use crate::platform::fs;
use crate::storage::state_dir::StateDir;
use crate::util::text::{format_count, quote_shell_word};

/// Returns a message for each agent directory under `home` that is not archived, with the command that adds it.
pub fn describe_unarchived_directories(config: &ArchiveConfig, home: &Path) -> Vec<String> {
    let state = StateDir::open(config.clone()).ok();
    let Some(state) =
        state.filter(|state| state.describe_ownership_mismatch().is_none() || state.serves_this_user())
    else {
        return Vec::new();
    };
    let mut seen_directories: HashSet<PathBuf> = HashSet::new();
    seen_directories.extend(
        Agent::ALL.into_iter().filter_map(|agent| state.get_local_directory(agent)).map(fs::resolve_path),
    );
    seen_directories.extend(
        state.origin.iter().flat_map(|origin| origin.hosts.values()).map(|host| fs::resolve_path(&host.dir)),
    );
    let mut is_new = |directory: &PathBuf| seen_directories.insert(fs::resolve_path(directory));
    let quote_path = |path: &Path| quote_shell_word(&path.to_string_lossy());

    let mut lines = Vec::new();
    for agent in Agent::ALL {
        let mut directories = agent.storage().discover_directories(home);
        directories
            .extend(config.get_directory(agent).filter(|directory| directory.is_dir()).map(PathBuf::from));
        for directory in directories.into_iter().filter(&mut is_new) {
            let [option, value] = agent.build_directory_arguments(&directory);
            let (path, option, value) = (directory.display(), option.display(), quote_path(value.as_ref()));
            lines.push(format!("{path} is not archived; run `xa-archive setup {option} {value}`"));
        }
        if let Some(root) = state.get_local_directory(agent)
            && let Some(projects) = agent.profile().projects_directory.map(|name| root.join(name))
            && let Some(external) = agent.storage().find_external_transcript_directory(root)
        {
            let (path, source, parent) = (external.display(), quote_path(&external), quote_path(&projects));
            lines
                .push(format!("{path} is not archived; run `mkdir -p {parent} && ln -s {source} {parent}/`"));
        }
    }
    for mut tasks in
        Agent::ALL.into_iter().filter_map(|agent| agent.storage().discover_task_directories(home))
    {
        tasks.directories.retain(&mut is_new);
        if let Some(first) = tasks.directories.first() {
            lines.push(format!(
                "not archived: {} in {}; add each with a name of its own, as in `xa-archive ingest --from NAME={}`",
                format_count(tasks.directories.len(), tasks.noun),
                tasks.parent.display(),
                quote_path(first)
            ));
        }
    }
    lines
}
