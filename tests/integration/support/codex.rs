//! Codex's per-thread lock files.

use std::fs::File;
use std::path::PathBuf;

use super::*;

impl Home {
    pub fn get_thread_lock_path(&self, thread: &str) -> PathBuf {
        self.get_codex_dir().join(format!("thread-writer-locks/{thread}.lock"))
    }

    /// Locks the thread of `rollout` as Codex does, until the returned file is dropped.
    pub fn lock_thread(&self, rollout: &Rollout) -> File {
        write_file(&self.get_thread_lock_path(&rollout.id), "");
        let file = File::open(self.get_thread_lock_path(&rollout.id)).unwrap();
        file.lock().map(|()| file).unwrap()
    }

    /// Drops `lock` and waits until it is free, since a child forked by another test briefly shares it.
    pub fn unlock_thread(&self, rollout: &Rollout, lock: File) {
        drop(lock);
        File::open(self.get_thread_lock_path(&rollout.id))
            .and_then(|file| file.lock().and(file.unlock()))
            .unwrap();
    }
}
