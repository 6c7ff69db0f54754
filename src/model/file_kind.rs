//! The agent-independent classification of an archived file.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind<'a> {
    /// Some agents abbreviate the id in `conversation`.
    Transcript {
        conversation: &'a str,
    },
    /// A copy of a transcript that Claude Code, an editor or a sync tool left beside it.
    TranscriptCopy {
        conversation: &'a str,
    },
    /// The transcript of the subagent with id `agent`. `conversation` is `None` if the path does not name it,
    /// as with old versions that stored these beside the main transcripts.
    Subagent {
        conversation: Option<&'a str>,
        agent: &'a str,
    },
    /// Tool output that was too large for the transcript.
    SpilledOutput {
        conversation: &'a str,
    },
    /// Any other file that belongs to one conversation.
    Sidecar {
        conversation: &'a str,
    },
    /// The prompt history of all conversations.
    History,
    /// The file that names the working directory of the conversations in its project directory.
    ProjectMarker,
    Other,
}

impl<'a> FileKind<'a> {
    /// Whether the file is a conversation's or a subagent's sequence of messages.
    pub fn has_messages(self) -> bool {
        matches!(self, Self::Transcript { .. } | Self::Subagent { .. })
    }

    /// The id of the conversation that owns the file, if the path names it.
    pub fn conversation(self) -> Option<&'a str> {
        match self {
            Self::Transcript { conversation }
            | Self::TranscriptCopy { conversation }
            | Self::SpilledOutput { conversation }
            | Self::Sidecar { conversation } => Some(conversation),
            Self::Subagent { conversation, .. } => conversation,
            Self::History | Self::ProjectMarker | Self::Other => None,
        }
    }
}
