//! Discovers and classifies the files in Claude Code's directory.

pub mod attachments;
pub mod discovery;
pub mod layout;
pub mod locator;
pub mod project_list;
pub mod spilled_output;
mod stream_log;
pub mod subagents;
pub mod turn_paths;

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use self::layout::PROJECTS;
use super::Claude;
use super::hooks::policy::Policy;
use super::hooks::settings::HOOKS;
use crate::agents::traits::{Attachments, Storage, SubagentMetadata, TaskDirectories, TranscriptLocator};
use crate::model::file_kind::FileKind;
use crate::util::relative_path::RelPath;

impl Storage for Claude {
    fn is_agent_directory(&self, directory: &Path) -> bool {
        directory.join(PROJECTS).exists()
    }

    fn discover_directories(&self, home: &Path) -> Vec<PathBuf> {
        discovery::find_config_directories(home)
    }

    fn discover_task_directories(&self, home: &Path) -> Option<TaskDirectories> {
        let parent = home.join(discovery::COWORK_DIRECTORY);
        let directories = discovery::find_cowork_directories(home);
        Some(TaskDirectories { noun: "Cowork task", parent, directories })
    }

    fn convert_output_logs(
        &self,
        files: Vec<PathBuf>,
        root: &Path,
        is_excluded: &dyn Fn(&str) -> bool,
    ) -> Vec<(PathBuf, std::io::Error)> {
        stream_log::convert_logs(files, root, is_excluded)
    }

    fn classify_path<'a>(&self, path: &'a str) -> FileKind<'a> {
        layout::classify_path(path)
    }

    fn is_owner_in_content(&self, kind: FileKind) -> bool {
        matches!(kind, FileKind::Subagent { conversation: None, .. })
    }

    fn read_owner(&self, content: &mut dyn Read, path: &RelPath) -> Option<String> {
        subagents::read_owner(content, path.as_str().as_ref())
    }

    fn create_locator(&self, root: &Path, is_mirror: bool) -> Option<Box<dyn TranscriptLocator>> {
        Some(Box::new(locator::ProjectLocator::new(root, is_mirror)))
    }

    fn list_turn_paths(&self, root: &Path, conversation_id: &str) -> Option<Vec<RelPath>> {
        turn_paths::list_turn_paths(root, conversation_id)
    }

    fn get_retention_days(&self, root: &Path) -> Option<f64> {
        Some(Policy::from_file(&HOOKS.load(root).ok()?, None).get_retention_days())
    }

    fn list_subagent_files(&self, transcript: &Path) -> Vec<(String, PathBuf)> {
        subagents::list_subagent_files(transcript)
    }

    fn scan_for_subagent_files(&self, transcript: &Path, conversation_id: &str) -> Vec<(String, PathBuf)> {
        subagents::iter_legacy_subagent_files(transcript, conversation_id).collect()
    }

    fn read_subagent_metadata(&self, subagent_file: &Path) -> SubagentMetadata {
        subagents::read_metadata(subagent_file)
    }

    fn get_spilled_output_path(&self, result_text: &str, transcript: &Path) -> Option<PathBuf> {
        Some(
            transcript
                .with_extension("")
                .join("tool-results")
                .join(spilled_output::parse_file_name(result_text)?),
        )
    }

    fn decode_spilled_output<'a>(&self, path: &str, chunk: &'a str) -> Cow<'a, str> {
        spilled_output::decode_chunk(path, chunk)
    }

    fn get_backup_path(&self, conversation_id: &str, name: &str) -> Option<RelPath> {
        Some(RelPath(format!("file-history/{conversation_id}/{name}")))
    }

    fn attachments(&self) -> Option<&dyn Attachments> {
        Some(self)
    }

    fn is_conversation_list(&self, path: &str) -> bool {
        matches!(path.split('/').collect::<Vec<_>>()[..], [PROJECTS, _, project_list::FILE_NAME])
    }

    fn remove_from_conversation_list(&self, list: &[u8], conversation_ids: &[String]) -> Option<Vec<u8>> {
        project_list::remove_conversations(list, conversation_ids)
    }
}
