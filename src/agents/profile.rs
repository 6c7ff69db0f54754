//! The constants that describe an agent.

pub struct Profile {
    /// The display name, such as "Claude Code".
    pub name: &'static str,
    /// Its default directory, relative to the home directory.
    pub default_directory: &'static str,
    /// The environment variable that overrides that directory.
    pub directory_variable: &'static str,
    /// Set if that variable is shared with other programs, and names the parent of a directory with this name.
    pub name_below_variable: Option<&'static str>,
    /// The xa-archive option that sets that directory. Without one, `--source AGENT=DIR` sets it.
    pub directory_option: Option<&'static str>,
    /// The prefix of its paths in the mirror. Empty for the default agent.
    pub mirror_prefix: &'static str,
    /// The only names in its directory that are ever copied. The others may hold credentials.
    pub allowlist: &'static [&'static str],
    /// Whether a file below those names is copied only if [`classify_path`](super::traits::Storage::classify_path)
    /// knows it.
    pub copies_only_known_files: bool,
    /// The subdirectories that hold its transcripts.
    pub transcript_directories: &'static [&'static str],
    /// The subdirectory that has one directory for each project. Users replace those with symlinks.
    pub projects_directory: Option<&'static str>,
    /// The file in a project's directory that holds its working directory.
    pub project_marker: Option<&'static str>,
    /// Set if a transcript's name has only this many characters of its conversation's id.
    pub abbreviated_id_len: Option<usize>,
    /// The files that list the prompts or names of all conversations.
    pub history_files: &'static [&'static str],
    /// The subdirectories in which a change triggers an ingest, each with whether it is watched recursively.
    pub watched_directories: &'static [(&'static str, bool)],
    /// Whether it may replace a transcript with a `.zst` file.
    pub compresses_transcripts: bool,
    /// Whether it refers to transcripts by byte offset. If so, a restore preserves offsets and removes NUL
    /// runs.
    pub uses_byte_offsets: bool,
    /// Whether a record may replace the earlier one with the same id.
    pub replaces_records: bool,
    /// Whether its turns run in a server, which does not record whether its client was headless.
    pub runs_turns_in_server: bool,
    /// Whether a headless run that gives up on an API error records nothing of it.
    pub omits_headless_errors: bool,
    /// The names of its tools that run a shell command.
    pub shell_tools: &'static [&'static str],
    /// The names of its tools that ask the user a question.
    pub question_tools: &'static [&'static str],
    /// The variables that it sets for its child processes. A CLI that inherits them joins that session.
    pub session_variables: &'static [&'static str],
    pub pane_markers: PaneMarkers,
    /// Its program, and the argument before the id of a conversation to resume.
    pub resume_command: [&'static str; 2],
    /// Whether that command is more reliable with the transcript's path in place of the id.
    pub resumes_by_path: bool,
    /// Whether a resumed conversation returns to its recorded working directory, if that exists.
    pub resumes_in_recorded_directory: bool,
    /// The option that starts its terminal UI with a prompt. Without one, the prompt is an operand.
    pub prompt_option: Option<&'static str>,
    /// The text before a file's name that makes a prompt read the file.
    pub file_mention: &'static str,
}

impl Profile {
    /// The values for an agent with no optional feature. The names and the resume command must be overridden.
    pub const MINIMAL: Self = Self {
        name: "",
        default_directory: "",
        directory_variable: "",
        name_below_variable: None,
        directory_option: None,
        mirror_prefix: "",
        allowlist: &[],
        copies_only_known_files: false,
        transcript_directories: &[],
        projects_directory: None,
        project_marker: None,
        abbreviated_id_len: None,
        history_files: &[],
        watched_directories: &[],
        compresses_transcripts: false,
        uses_byte_offsets: false,
        replaces_records: false,
        runs_turns_in_server: false,
        omits_headless_errors: false,
        shell_tools: &[],
        question_tools: &[],
        session_variables: &[],
        pane_markers: PaneMarkers::NONE,
        resume_command: ["", ""],
        resumes_by_path: false,
        resumes_in_recorded_directory: false,
        prompt_option: None,
        file_mention: "the file ",
    };
}

/// Text that an agent prints to its terminal.
pub struct PaneMarkers {
    /// The start of its exit banner, and the argument before the conversation's id in it.
    pub exit_banner: Option<(&'static str, &'static str)>,
    /// The start of the line which reports that the prompt was passed to a background process.
    pub backgrounded: Option<&'static str>,
    /// The text before the API error that ends a headless run.
    pub api_error: Option<&'static str>,
    /// The message that it cannot write its transcript, with spaces and punctuation removed.
    pub write_failure: Option<&'static str>,
    /// Text, in the same form, that is displayed only while it processes a prompt.
    pub working_letters: Option<&'static str>,
    /// Symbols that are displayed only after it has processed a prompt.
    pub working_symbols: &'static [char],
    /// Texts of which one is in its dialog about trusting a directory.
    pub trust_questions: &'static [&'static str],
}

impl PaneMarkers {
    pub const NONE: Self = Self {
        exit_banner: None,
        backgrounded: None,
        api_error: None,
        write_failure: None,
        working_letters: None,
        working_symbols: &[],
        trust_questions: &[],
    };
}
