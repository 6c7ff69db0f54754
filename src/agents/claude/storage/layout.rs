//! The layout of Claude Code's directory, and the classification of its paths.

use std::path::PathBuf;

use crate::model::file_kind::FileKind;
use crate::util::relative_path::is_safe_file_name;

pub const HISTORY: &str = "history.jsonl";
/// Has a directory for each project. Users may replace those with symlinks.
pub const PROJECTS: &str = "projects";
/// The only names that are read from Claude Code's directory, which also holds credentials.
pub const ALLOWLIST: [&str; 10] = [
    PROJECTS,
    HISTORY,
    "file-history",
    "tasks",
    "plans",
    "paste-cache",
    "uploads",
    "image-cache",
    "todos",
    "dev-mods",
];
/// With agent teams enabled, a task list's directory is named with this prefix and the start of a
/// conversation's id.
pub const TEAM_PREFIX: &str = "session-";
/// Claude Code truncates a longer project directory name, and appends a hash.
const MAX_SLUG_LEN: usize = 200;

/// Paths under a Claude Code directory or a mirror of one.
///
/// ```
/// use xa_archive::ArchivePaths;
///
/// let paths = ArchivePaths::new("/data/claude");
/// let transcript = paths.transcript("/srv/my_app.v2", "5f0c7a52").unwrap();
/// assert_eq!(transcript.to_str(), Some("/data/claude/projects/-srv-my-app-v2/5f0c7a52.jsonl"));
/// assert_eq!(paths.transcript("/srv", "../secret"), None);
/// ```
#[derive(Clone, Debug)]
pub struct ArchivePaths {
    root: PathBuf,
}

impl ArchivePaths {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The name of the project directory for a cwd. Many cwds share one, so it is never decoded.
    pub fn encode_cwd(cwd: &str) -> String {
        let encode_unit =
            |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
        let slug: String = cwd.encode_utf16().map(encode_unit).collect();
        if slug.len() <= MAX_SLUG_LEN {
            return slug;
        }
        let java_hash =
            cwd.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        let quotients =
            std::iter::successors(Some(java_hash.unsigned_abs()), |rest| (*rest >= 36).then_some(rest / 36));
        let digits: Vec<char> = quotients.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
        format!("{}-{}", &slug[..MAX_SLUG_LEN], digits.iter().rev().collect::<String>())
    }

    pub fn projects(&self) -> PathBuf {
        self.root.join(PROJECTS)
    }

    /// `None` for an id that is not a plain file name.
    pub fn transcript(&self, cwd: &str, id: &str) -> Option<PathBuf> {
        is_safe_file_name(id).then(|| self.projects().join(Self::encode_cwd(cwd)).join(format!("{id}.jsonl")))
    }
}

/// Returns the id in a file `name` of the form `agent-ID.jsonl`.
pub fn parse_subagent_id(name: &str) -> Option<&str> {
    name.strip_prefix("agent-")?.strip_suffix(".jsonl")
}

/// Whether a subagent only wrote the summary of a compaction.
pub fn is_compaction_subagent(subagent_id: &str) -> bool {
    subagent_id.starts_with("acompact-")
}

/// Whether the subagent answers a question that the user asked with `/btw`.
pub fn is_side_question(subagent_id: &str) -> bool {
    subagent_id.contains("side_question")
}

/// Removes `-agent-ID` from the `stem` of a subagent's plan or to-do list, which leaves its parent's stem.
pub fn strip_subagent_suffix(stem: &str) -> &str {
    stem.rsplit_once("-agent-").map_or(stem, |(parent, _)| parent)
}

/// Returns the UUID that `name` starts with.
fn parse_uuid_prefix(name: &str) -> Option<&str> {
    let is_valid_byte = |(index, byte): (usize, u8)| {
        if [8, 13, 18, 23].contains(&index) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    name.get(..36).filter(|id| id.bytes().enumerate().all(is_valid_byte))
}

/// Returns the conversation id in the `name` of a transcript's copy, such as `ID.jsonl.bak`,
/// `ID.orphaned-1.jsonl` or `ID (conflicted copy).jsonl`.
fn parse_copy_name(name: &str) -> Option<&str> {
    let (stem, suffix) = name.split_once(".jsonl")?;
    let id = parse_uuid_prefix(stem).unwrap_or(stem);
    (id != stem || !suffix.is_empty()).then_some(id)
}

/// Classifies `path`, which is relative to Claude Code's directory.
pub fn classify_path(path: &str) -> FileKind<'_> {
    let mut names: Vec<&str> = path.split('/').collect();
    // Users and sync tools nest project directories, and move transcripts out of them. Normalize the depth.
    if let [PROJECTS, rest @ ..] = &names[..]
        && !rest.contains(&"memory")
        && let Some(depth) = rest
            .iter()
            .skip(1)
            .position(|name| parse_uuid_prefix(name).is_some() || parse_subagent_id(name).is_some())
        && !rest.iter().take(depth + 1).any(|name| ["subagents", "tool-results"].contains(name))
    {
        names.drain(1..depth + 1);
    } else if matches!(names[..], [PROJECTS, name] if parse_uuid_prefix(name).is_some()) {
        names.insert(1, "");
    }
    match names[..] {
        [HISTORY] => FileKind::History,
        [PROJECTS, _, "memory", ..] => FileKind::Other,
        [PROJECTS, _, name] => match (parse_subagent_id(name), name.strip_suffix(".jsonl")) {
            (Some(agent), _) => FileKind::Subagent { conversation: None, agent },
            (None, _) if let Some(conversation) = parse_copy_name(name) => {
                FileKind::TranscriptCopy { conversation }
            }
            (None, Some(conversation)) => FileKind::Transcript { conversation },
            (None, None) => FileKind::Other,
        },
        [PROJECTS, _, conversation, "subagents", .., name] if let Some(agent) = parse_subagent_id(name) => {
            FileKind::Subagent { conversation: Some(conversation), agent }
        }
        [PROJECTS, _, conversation, "tool-results", .., _] => FileKind::SpilledOutput { conversation },
        ["tasks", list, ..] if list.starts_with(TEAM_PREFIX) => FileKind::Other,
        [PROJECTS, _, conversation, _, ..]
        | ["file-history" | "tasks" | "uploads" | "image-cache" | "dev-mods", conversation, _, ..] => {
            FileKind::Sidecar { conversation }
        }
        // `ID-agent-AGENT.json`, or before there were subagents, `ID.json`.
        ["todos", name] if let Some(stem) = name.strip_suffix(".json") => {
            FileKind::Sidecar { conversation: strip_subagent_suffix(stem) }
        }
        _ => FileKind::Other,
    }
}
