//! Identifies processes and checks their liveness, allowing for PID reuse.

use std::sync::LazyLock;

use super::os;
use super::process_types::{Liveness, ProcessId};
use crate::util::project::get_base_name;

pub static BOOT_ID: LazyLock<String> = LazyLock::new(os::read_boot_id);
/// A stable identifier of this machine. It is a hash, so that a copied archive does not disclose the system's
/// ID.
pub static MACHINE_ID: LazyLock<String> = LazyLock::new(|| {
    blake3::Hash::from(blake3::derive_key("xa-archive machine", os::read_machine_id().as_bytes())).to_hex()
        [..32]
        .into()
});
static PID_DOMAIN: LazyLock<String> = LazyLock::new(os::read_pid_domain);

/// A process that currently exists and is not a zombie.
#[derive(Debug, Default)]
pub struct ProcessInfo {
    /// The start time in the platform's own unit, for comparison with [`ProcessId::start`].
    pub start: String,
    /// The start time in Unix seconds.
    pub started: f64,
    pub parent: i32,
    pub has_terminal: bool,
    pub argv: Vec<String>,
}

impl ProcessInfo {
    /// The file name of the program, or for a JavaScript runtime that of its script.
    pub fn get_program_name(&self) -> Option<&str> {
        let mut operands = self.argv.iter().filter(|argument| !argument.starts_with('-'));
        operands.nth(usize::from(self.is_javascript_runtime())).map(|path| get_base_name(path))
    }

    pub fn is_javascript_runtime(&self) -> bool {
        self.argv.first().is_some_and(|program| matches!(get_base_name(program), "node" | "bun"))
    }

    /// Whether the command line has one of the options `names`, alone or as `NAME=VALUE`.
    pub fn has_option(&self, names: &[&str]) -> bool {
        self.argv.iter().filter_map(|argument| argument.split('=').next()).any(|name| names.contains(&name))
    }
}

/// Returns the unique identity of process `pid`, or `None` if it is not running.
pub fn identify_process(pid: i32) -> Option<ProcessId> {
    Some(ProcessId {
        pid,
        start: os::read_process_info(pid)?.start,
        domain: PID_DOMAIN.clone(),
        boot: BOOT_ID.clone(),
    })
}

/// Iterates over process `pid` and its ancestors, nearest first, up to 32 processes.
pub fn iter_ancestors(pid: i32) -> impl Iterator<Item = (i32, ProcessInfo)> {
    let read_process = |pid| Some((pid, os::read_process_info(pid)?));
    std::iter::successors(read_process(pid), move |(_, child)| read_process(child.parent)).take(32)
}

/// Iterates over process `pid` and its descendants, parents first, up to 256 processes.
pub fn iter_process_tree(pid: i32) -> impl Iterator<Item = (i32, ProcessInfo)> {
    let mut pending = std::collections::VecDeque::from([pid]);
    let pids = std::iter::from_fn(move || {
        let pid = pending.pop_front()?;
        pending.extend(os::list_children(pid));
        Some(pid)
    });
    pids.take(256).filter_map(|pid| Some((pid, os::read_process_info(pid)?)))
}

/// Whether `domain` names this machine and this process's PID namespace.
pub fn is_current_pid_domain(domain: &str) -> bool {
    domain == *PID_DOMAIN || cfg!(target_os = "macos") && domain.starts_with("darwin")
}

/// Whether the PID domain `domain` names this machine, in any PID namespace.
pub fn is_current_machine(domain: &str) -> bool {
    domain.split(':').take(2).eq(PID_DOMAIN.split(':').take(2))
}

/// Whether `process` ran on this machine before its last reboot.
pub fn is_from_earlier_boot(process: &ProcessId) -> bool {
    is_current_machine(&process.domain) && process.boot != *BOOT_ID && !process.boot.is_empty()
}

/// Checks whether `process` is still running. Returns `Unknown` if it is in another PID domain.
pub fn check_liveness(process: &ProcessId) -> Liveness {
    if is_from_earlier_boot(process) {
        Liveness::Dead
    } else if !is_current_pid_domain(&process.domain) {
        Liveness::Unknown
    } else if os::read_process_info(process.pid).is_some_and(|current| current.start == process.start) {
        Liveness::Alive
    } else {
        Liveness::Dead
    }
}
