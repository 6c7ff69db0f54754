//! The names of Gemini's project directories. It names one after the working directory's last component, with a
//! counter if that is taken, and writes the working directory to a marker file in it. Older versions used a hash.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::storage::PROJECTS;
use crate::agents::traits::{ProjectDirectory, ProjectRegistry};
use crate::platform::fs;
use crate::util::project::get_base_name;

pub const MARKER: &str = ".project_root";
const HASH_LEN: usize = 64;

/// Returns the hash by which a transcript names its working directory `cwd`.
pub fn hash_directory(cwd: &str) -> String {
    Sha256::digest(cwd).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The project directories in one of Gemini's directories.
pub struct Registry {
    /// The working directory of each name, if it is known.
    cwd_by_name: HashMap<String, Option<String>>,
}

impl Registry {
    /// Reads `projects.json` and the markers under `root`. A marker takes precedence.
    pub fn load(root: &Path) -> Self {
        #[derive(Default, Deserialize)]
        struct ProjectList {
            projects: HashMap<String, String>,
        }
        let list: ProjectList = fs::read_json(&root.join("projects.json")).unwrap_or_default();
        let mut cwd_by_name =
            HashMap::from_iter(list.projects.into_iter().map(|(cwd, name)| (name, Some(cwd))));
        for entry in fs::iter_dir_entries(&root.join(PROJECTS)) {
            let cwd = cwd_by_name.entry(entry.file_name().to_string_lossy().into()).or_default();
            if let Ok(marker) = fs::read_to_string(&entry.path().join(MARKER)) {
                *cwd = Some(marker.trim().into());
            }
        }
        Self { cwd_by_name }
    }
}

impl ProjectRegistry for Registry {
    fn reserve_project(&mut self, cwd: &str, archived_name: &str) -> ProjectDirectory {
        let owned_names = self.cwd_by_name.iter().filter(|(_, owner)| owner.as_deref() == Some(cwd));
        let owned_name = owned_names.map(|(name, _)| name.clone()).min();
        let hash = hash_directory(cwd);
        // Gemini copies a directory that is named by the hash only if the new one is still empty.
        if owned_name.is_none() && (archived_name.len() == HASH_LEN || self.cwd_by_name.contains_key(&hash)) {
            return ProjectDirectory { name: hash, marker_content: None };
        }
        let name = owned_name.unwrap_or_else(|| {
            let slug = slugify(get_base_name(cwd));
            let (mut name, mut counter) = (slug.clone(), 0);
            while self.cwd_by_name.get(&name).is_some_and(Option::is_some) {
                counter += 1;
                name = format!("{slug}-{counter}");
            }
            name
        });
        self.cwd_by_name.insert(name.clone(), Some(cwd.into()));
        ProjectDirectory { name, marker_content: Some(cwd.into()) }
    }
}

fn slugify(name: &str) -> String {
    let lowercase = name.to_lowercase();
    let words =
        Vec::from_iter(lowercase.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()));
    if words.is_empty() { "project".into() } else { words.join("-") }
}
