//! The layout of Gemini's directory: `tmp/PROJECT/chats/session-TIME-SHORT_ID.jsonl`. Its credentials are beside
//! `tmp`.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Gemini, parser, projects};
use crate::agents::traits::{Storage, TranscriptLocator};
use crate::model::file_kind::FileKind;
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::util::relative_path::{RelPath, is_safe_file_name};

pub const PROJECTS: &str = "tmp";
pub const CHATS: &str = "chats";
/// How many characters of a conversation's id are in its transcript's name.
pub const SHORT_ID_LEN: usize = 8;
const TOOL_OUTPUTS: &str = "tool-outputs";
const SESSION_PREFIX: &str = "session-";
const TIME_LEN: usize = "2027-01-02T11-21-".len();
const UUID_LEN: usize = 36;
/// The id is the first field of a transcript.
const HEADER_BYTES: u64 = 1024;

impl Storage for Gemini {
    fn is_agent_directory(&self, directory: &Path) -> bool {
        fs::iter_dir_entries(&directory.join(PROJECTS)).any(|project| project.path().join(CHATS).is_dir())
    }

    fn classify_path<'a>(&self, path: &'a str) -> FileKind<'a> {
        // `path` is absolute when a transcript is opened by name.
        if let Some((directory, name)) = path.rsplit_once('/')
            && directory.ends_with("/chats")
            && let Some(conversation) = parse_short_id(name)
        {
            return FileKind::Transcript { conversation };
        }
        let mut names = path.split('/');
        match std::array::from_fn(|_| names.next().unwrap_or("")) {
            [PROJECTS, _, projects::MARKER, "", ""] => FileKind::ProjectMarker,
            [PROJECTS, _, CHATS, conversation, name] if let Some(agent) = strip_extension(name) => {
                FileKind::Subagent { conversation: Some(conversation), agent }
            }
            [PROJECTS, _, TOOL_OUTPUTS, directory, name]
                if !name.is_empty()
                    && let Some(conversation) = directory.strip_prefix(SESSION_PREFIX) =>
            {
                FileKind::SpilledOutput { conversation }
            }
            // Plans and task lists.
            [PROJECTS, _, conversation, name, _] if conversation.len() == UUID_LEN && !name.is_empty() => {
                FileKind::Sidecar { conversation }
            }
            _ => FileKind::Other,
        }
    }

    fn is_owner_in_content(&self, kind: FileKind) -> bool {
        matches!(kind, FileKind::Transcript { .. })
    }

    /// A transcript with a damaged header is owned by its short id, so that the damage is reported.
    fn read_owner(&self, content: &mut dyn Read, path: &RelPath) -> Option<String> {
        let short_id = path.classify().conversation()?;
        let header = read_header(content)?;
        match parser::find_session_id(&header) {
            Some(id) if id.starts_with(short_id) => Some(id.into()),
            _ if header.trim_start_matches(['{', '\n']).contains('\n') => Some(short_id.into()),
            _ => None,
        }
    }

    fn create_locator(&self, root: &Path, is_mirror: bool) -> Option<Box<dyn TranscriptLocator>> {
        Some(Box::new(ChatLocator::new(root, is_mirror)))
    }

    fn list_turn_paths(&self, root: &Path, conversation_id: &str) -> Option<Vec<RelPath>> {
        let mut paths = Vec::new();
        for transcript in ChatLocator::new(root, false).iter_transcripts(conversation_id) {
            let project = RelPath::from(PROJECTS).join_name(transcript.parent()?.parent()?.file_name()?);
            paths.push(RelPath(format!("{project}/{CHATS}")).join_name(transcript.file_name()?));
            let names = [
                projects::MARKER.into(),
                conversation_id.into(),
                format!("{CHATS}/{conversation_id}"),
                format!("{TOOL_OUTPUTS}/{SESSION_PREFIX}{conversation_id}"),
            ];
            paths.extend(names.map(|name: String| RelPath(format!("{project}/{name}"))));
        }
        is_safe_file_name(conversation_id).then_some(paths)
    }

    fn list_subagent_files(&self, transcript: &Path) -> Vec<(String, PathBuf)> {
        let Some(id) = read_session_id(transcript).filter(|id| is_safe_file_name(id)) else {
            return Vec::new();
        };
        let to_subagent = |entry: std::fs::DirEntry| {
            let path = compression::get_original_path(entry.path());
            Some((strip_extension(path.file_name()?.to_str()?)?.into(), path))
        };
        fs::iter_dir_entries(&transcript.with_file_name(id)).filter_map(to_subagent).collect()
    }

    fn get_spilled_output_path(&self, result_text: &str, transcript: &Path) -> Option<PathBuf> {
        let notice = result_text.lines().next().filter(|line| line.starts_with("Output too large. "))?;
        let mut names = notice.rsplit(['/', '\\']);
        let (name, directory) = (names.next()?, names.next()?);
        let outputs = transcript.parent()?.with_file_name(TOOL_OUTPUTS);
        [directory, name].into_iter().all(is_safe_file_name).then(|| outputs.join(directory).join(name))
    }
}

fn strip_extension(name: &str) -> Option<&str> {
    name.strip_suffix(".jsonl").or(name.strip_suffix(".json")).filter(|stem| !stem.is_empty())
}

/// Returns the start of the conversation's id from the `name` of its transcript. A counter may precede it.
fn parse_short_id(name: &str) -> Option<&str> {
    let rest = strip_extension(name)?.strip_prefix(SESSION_PREFIX)?.get(TIME_LEN..)?;
    rest.get(rest.len().saturating_sub(SHORT_ID_LEN)..).filter(|id| !id.is_empty())
}

fn read_header(content: impl Read) -> Option<String> {
    let mut header = Vec::with_capacity(HEADER_BYTES as usize);
    content.take(HEADER_BYTES).read_to_end(&mut header).ok()?;
    Some(String::from_utf8_lossy_owned(header))
}

/// Reads the id of the conversation whose transcript is `path`.
pub fn read_session_id(path: &Path) -> Option<String> {
    let header = read_header(RandomAccessReader::open(path).ok()?.read_from(0))?;
    parser::find_session_id(&header).map(Into::into)
}

/// Iterates over the directories below `root` that hold transcripts.
pub fn iter_chat_directories(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::iter_dir_entries(&root.join(PROJECTS)).map(|project| project.path().join(CHATS))
}

/// Lists all transcripts on first use.
struct ChatLocator {
    root: PathBuf,
    /// Whether a compressed copy counts as its transcript.
    is_mirror: bool,
    paths_by_short_id: OnceLock<HashMap<String, Vec<PathBuf>>>,
}

impl ChatLocator {
    fn new(root: &Path, is_mirror: bool) -> Self {
        Self { root: root.into(), is_mirror, paths_by_short_id: OnceLock::new() }
    }

    fn scan_directories(&self) -> HashMap<String, Vec<PathBuf>> {
        let mut paths_by_short_id: HashMap<String, Vec<PathBuf>> = HashMap::new();
        for entry in iter_chat_directories(&self.root).flat_map(|directory| fs::iter_dir_entries(&directory))
        {
            let path =
                if self.is_mirror { compression::get_original_path(entry.path()) } else { entry.path() };
            if let Some(short_id) = path.file_name().and_then(|name| parse_short_id(name.to_str()?)) {
                paths_by_short_id.entry(short_id.into()).or_default().push(path);
            }
        }
        paths_by_short_id
    }

    /// Gemini copies a transcript when it converts its format, or renames its project's directory.
    fn iter_transcripts(&self, conversation_id: &str) -> impl Iterator<Item = &PathBuf> {
        let short_id = conversation_id.get(..SHORT_ID_LEN).unwrap_or(conversation_id);
        let paths = self.paths_by_short_id.get_or_init(|| self.scan_directories()).get(short_id);
        paths
            .into_iter()
            .flatten()
            .filter(move |path| read_session_id(path).as_deref() == Some(conversation_id))
    }
}

impl TranscriptLocator for ChatLocator {
    fn find_transcript(&self, conversation_id: &str, _cwd: Option<&str>) -> Option<PathBuf> {
        let get_recency = |path: &&PathBuf| {
            let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
            (path.extension().is_some_and(|extension| extension == "jsonl"), modified)
        };
        self.iter_transcripts(conversation_id).max_by_key(get_recency).cloned()
    }
}
