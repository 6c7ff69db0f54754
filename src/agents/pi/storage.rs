//! The layout of pi's directory: `sessions/--CWD--/TIME_ID.jsonl`. Its credentials are beside `sessions`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Pi;
use crate::agents::registry::Agent;
use crate::agents::traits::{Storage, TranscriptLocator};
use crate::agents::transcript_scan::ScanningLocator;
use crate::config::expand_path;
use crate::model::file_kind::FileKind;
use crate::platform::fs;

pub const SESSIONS: &str = "sessions";
const SESSION_DIRECTORY_VARIABLE: &str = "PI_CODING_AGENT_SESSION_DIR";
const TIME_LEN: usize = "2027-01-02T11-21-42-000".len();

impl Storage for Pi {
    fn is_agent_directory(&self, directory: &Path) -> bool {
        fs::iter_dir_entries(&directory.join(SESSIONS)).any(|entry| {
            entry.file_name().to_str().is_some_and(|name| name.starts_with("--") || parse_id(name).is_some())
        })
    }

    fn find_external_transcript_directory(&self, root: &Path) -> Option<PathBuf> {
        let read_setting = || {
            let settings: Value = fs::read_json(&root.join("settings.json")).ok()?;
            Some(PathBuf::from(settings["sessionDir"].as_str()?))
        };
        let configured =
            std::env::var_os(SESSION_DIRECTORY_VARIABLE).map(PathBuf::from).or_else(read_setting)?;
        let directory = fs::resolve_path(&expand_path(configured).ok().filter(|path| path.is_dir())?);
        let sessions = fs::resolve_path(&root.join(SESSIONS));
        let mut projects = fs::iter_dir_entries(&sessions).map(|entry| fs::resolve_path(&entry.path()));
        let is_archived = directory == sessions || projects.any(|project| project == directory);
        if is_archived { None } else { Some(directory) }
    }

    fn classify_path<'a>(&self, path: &'a str) -> FileKind<'a> {
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        // An extension may keep a conversation's files in a directory that is named like its transcript.
        if let Some(conversation) = directory.split('/').find_map(parse_id) {
            return FileKind::Sidecar { conversation };
        }
        // `--session PATH` accepts any name.
        let is_in_sessions = directory.split('/').next() == Some(SESSIONS);
        let id =
            name.strip_suffix(".jsonl").and_then(|stem| parse_id(stem).or(is_in_sessions.then_some(stem)));
        match id {
            Some(conversation) if !conversation.is_empty() => FileKind::Transcript { conversation },
            _ => FileKind::Other,
        }
    }

    fn create_locator(&self, root: &Path, is_mirror: bool) -> Option<Box<dyn TranscriptLocator>> {
        Some(Box::new(ScanningLocator::new(Agent::Pi, root, is_mirror)))
    }
}

/// Returns the conversation id in a `stem` of the form `TIME_ID`.
pub fn parse_id(stem: &str) -> Option<&str> {
    let (time, rest) = stem.split_at_checked(TIME_LEN)?;
    let is_time = time.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'-' | b'T'));
    rest.strip_prefix("Z_").filter(|id| is_time && !id.is_empty())
}
