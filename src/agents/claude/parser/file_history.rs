//! Parses the records in which Claude Code lists its backups of edited files.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::file_event::{FileAction, FileEvent};
use crate::util::{foreign_path, project, time};

/// A `file-history-delta`, which adds one backup, or a `file-history-snapshot`, which lists all of them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileHistoryRecord {
    tracking_path: Option<String>,
    backup: Option<Backup>,
    snapshot: Option<Snapshot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    tracked_file_backups: BTreeMap<String, Backup>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Backup {
    backup_file_name: Option<String>,
    backup_time: String,
    real_parent_dir: Option<String>,
}

impl FileHistoryRecord {
    /// Converts each backup to a [`FileAction::Backup`] event.
    pub fn into_events(self) -> impl Iterator<Item = FileEvent> {
        let backups = self.snapshot.into_iter().flat_map(|snapshot| snapshot.tracked_file_backups);
        backups
            .chain(self.tracking_path.zip(self.backup))
            .map(|(tracked_path, backup)| build_event(tracked_path, backup))
    }
}

fn build_event(tracked_path: String, backup: Backup) -> FileEvent {
    // `real_parent_dir` stays correct after the session changes directory, unless a symlink leads to it.
    let real_path = backup
        .real_parent_dir
        .map(|directory| foreign_path::join_lexically(&directory, project::get_base_name(&tracked_path)));
    FileEvent {
        path: real_path.filter(|real_path| real_path.ends_with(&tracked_path)).unwrap_or(tracked_path),
        ts: time::parse_rfc3339(&backup.backup_time),
        id: backup.backup_time,
        is_request: false,
        action: FileAction::Backup(backup.backup_file_name),
    }
}
