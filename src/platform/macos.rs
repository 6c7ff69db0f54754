//! macOS implementation of the queries about processes, boots and file locks. macOS has no OOM kill counters.

use std::io;
use std::mem::MaybeUninit;
use std::path::Path;
use std::process::Command;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::process::ProcessInfo;
use super::process_types::OomKills;

/// `ru_maxrss` is in bytes.
pub const RSS_UNIT_BYTES: u64 = 1;
const NO_DEVICE: u32 = u32::MAX;

pub fn read_machine_id() -> String {
    let mut id = [0u8; 16];
    let timeout = libc::timespec { tv_sec: 1, tv_nsec: 0 };
    // SAFETY: `id` has the 16 bytes that the call fills.
    unsafe { libc::gethostuuid(id.as_mut_ptr(), &timeout) };
    uuid::Uuid::from_bytes(id).to_string()
}

pub fn read_boot_id() -> String {
    let output = Command::new("/usr/sbin/sysctl").args(["-n", "kern.bootsessionuuid"]).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).trim().into()).unwrap_or_default()
}

/// Returns the time of the last boot, in Unix seconds.
pub fn read_boot_time() -> Option<f64> {
    System::boot_time().ok().map(|seconds| seconds as f64)
}

/// Returns a constant, since macOS has no PID namespaces.
pub fn read_pid_domain() -> String {
    "darwin".into()
}

/// Returns information about process `pid`, or `None` if it does not exist or is a zombie.
pub fn read_process_info(pid: i32) -> Option<ProcessInfo> {
    let pid = Pid::from_u32(pid.try_into().ok()?);
    let mut system = System::new().ok()?;
    let refresh_kind = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, refresh_kind);
    let process = system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie)?;
    let info = read_bsd_info(pid.as_u32() as i32);
    Some(ProcessInfo {
        start: process.start_time().to_string(),
        started: process.start_time() as f64 + info.map_or(0.0, |info| info.pbi_start_tvusec as f64 * 1e-6),
        parent: process.parent().map_or(0, |parent| parent.as_u32() as i32),
        has_terminal: info.is_some_and(|info| info.e_tdev != NO_DEVICE),
        argv: process.cmd().iter().map(|argument| argument.to_string_lossy().into()).collect(),
    })
}

/// Lists the pids of the first 256 children of process `pid`.
pub fn list_children(pid: i32) -> Vec<i32> {
    let mut children = [0i32; 256];
    // SAFETY: `children` has as many bytes as the call is allowed to fill.
    unsafe { libc::proc_listchildpids(pid, children.as_mut_ptr().cast(), size_of_val(&children) as i32) };
    children.into_iter().take_while(|child| *child > 0).collect()
}

/// Reads what sysinfo omits about process `pid`: its terminal, and the sub-second part of its start time,
/// which distinguishes a wrapper script from an outer CLI. Returns `None` for another user's process.
fn read_bsd_info(pid: i32) -> Option<libc::proc_bsdinfo> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of_val(&info) as i32;
    // SAFETY: `info` has the `size` bytes that the call fills, and holds only numbers.
    unsafe {
        let bytes_written =
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size);
        (bytes_written == size).then(|| info.assume_init())
    }
}

/// Returns empty counters, since macOS has none.
pub fn read_oom_kills() -> OomKills {
    OomKills::default()
}

/// macOS lists no locks, but `F_GETLK` reports a `flock` lock without taking it.
pub struct FileLocks;

impl FileLocks {
    /// Returns `None` if `directory` is on a network file system, which may not report other machines' locks.
    pub fn for_directory(directory: &Path) -> Option<Self> {
        let is_local = rustix::fs::statfs(directory).ok()?.f_flags & libc::MNT_LOCAL as u32 != 0;
        if is_local { Some(Self) } else { None }
    }

    /// Returns the PID of the process that has locked `path`. It is 0 for a `flock` lock, which has no owner.
    pub fn find_holder(&self, path: &Path) -> io::Result<Option<i32>> {
        super::lock::query_lock_holder(path)
    }

    /// Like [`Self::find_holder`]: macOS reports only one holder of a shared lock.
    pub fn list_holders(&self, path: &Path) -> io::Result<Vec<i32>> {
        Ok(Vec::from_iter(self.find_holder(path)?))
    }

    /// Always true: macOS has no PID namespaces to hide a lock.
    pub fn is_lock_visible(&self, _directory: &Path, _ts: f64) -> bool {
        true
    }
}
