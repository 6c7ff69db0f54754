//! `hooks.pulse`: when a hook last ran, or else when the hooks were installed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::host_dir::HostDir;
use crate::agents::registry::Agent;
use crate::error::{IoResultExt, Result};
use crate::platform::fs;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HookHeartbeat {
    pub ts: f64,
    pub hook_ran: bool,
}

impl HookHeartbeat {
    pub fn load(host_dir: &HostDir, agent: Agent) -> Option<Self> {
        let text = fs::read_to_string(&get_heartbeat_path(host_dir, agent)).ok()?;
        let (ts, writer) = text.split_once(' ')?;
        Some(Self { ts: ts.parse().ok()?, hook_ran: writer.trim() == "hook" })
    }

    /// The line has a fixed length and is overwritten in place, so hooks need no lock or rename.
    pub fn save(self, host_dir: &HostDir, agent: Agent) -> Result<()> {
        let line = format!("{:017.6} {:5}\n", self.ts, if self.hook_ran { "hook" } else { "setup" });
        let write = || {
            fs::create_dir(&host_dir.root)?;
            fs::open_with(File::options().write(true).create(true), &get_heartbeat_path(host_dir, agent))?
                .write_all_at(line.as_bytes(), 0)
        };
        write().with_path(&get_heartbeat_path(host_dir, agent))
    }

    /// Deletes the heartbeat file of `agent`, which records that no more hooks are expected.
    pub fn remove(host_dir: &HostDir, agent: Agent) -> Result<()> {
        fs::ignore_not_found(std::fs::remove_file(get_heartbeat_path(host_dir, agent)))
            .map(drop)
            .with_path(&get_heartbeat_path(host_dir, agent))
    }
}

pub fn get_heartbeat_path(host_dir: &HostDir, agent: Agent) -> PathBuf {
    host_dir.root.join(agent.profile().mirror_prefix.replace('/', "-") + "hooks.pulse")
}
