//! Claude Code's plans, team task lists and pastes.

use super::layout::{TEAM_PREFIX, strip_subagent_suffix};
use crate::agents::claude::Claude;
use crate::agents::traits::Attachments;
use crate::util::relative_path::RelPath;
use crate::util::text::take_chars;

/// How many characters of a conversation's id name its team's task list.
const TEAM_ID_CHARS: usize = 8;

/// Returns the mirror path of the paste whose content has this `hash`.
pub fn get_paste_path(hash: &str) -> RelPath {
    RelPath(format!("paste-cache/{hash}.txt"))
}

impl Attachments for Claude {
    fn get_attachment(&self, path: &RelPath) -> Option<RelPath> {
        match path.as_str().split_once('/')? {
            ("plans", name) => {
                Some(self.get_plan_path(strip_subagent_suffix(name.strip_suffix(".md")?), None))
            }
            ("tasks", rest) if rest.starts_with(TEAM_PREFIX) => {
                Some(RelPath(format!("tasks/{}", rest.split_once('/')?.0)))
            }
            _ if self.is_paste(path) => Some(path.clone()),
            _ => None,
        }
    }

    fn get_path_prefix<'a>(&self, attachment: &'a RelPath) -> &'a str {
        attachment.as_str().trim_end_matches(".md")
    }

    fn is_paste(&self, path: &RelPath) -> bool {
        path.as_str().starts_with("paste-cache/")
    }

    fn get_plan_path(&self, slug: &str, subagent_id: Option<&str>) -> RelPath {
        match subagent_id {
            Some(subagent_id) => RelPath(format!("plans/{slug}-agent-{subagent_id}.md")),
            None => RelPath(format!("plans/{slug}.md")),
        }
    }

    fn get_task_list<'a>(&self, conversation_id: &'a str) -> (RelPath, &'a str) {
        let team_id = take_chars(conversation_id, TEAM_ID_CHARS);
        (RelPath(format!("tasks/{TEAM_PREFIX}{team_id}")), team_id)
    }
}
