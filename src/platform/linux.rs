//! Linux implementation of the queries about processes, boots, file locks and OOM kills.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use procfs::process::Process;

use super::process::ProcessInfo;
use super::process_types::OomKills;

/// `ru_maxrss` is in KiB.
pub const RSS_UNIT_BYTES: u64 = 1024;

/// Returns the trimmed content of the file at `path`, or `""` if it cannot be read.
fn read_trimmed(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

pub fn read_machine_id() -> String {
    read_trimmed("/etc/machine-id")
}

pub fn read_boot_id() -> String {
    read_trimmed("/proc/sys/kernel/random/boot_id")
}

/// Returns the time of the last boot, in Unix seconds.
pub fn read_boot_time() -> Option<f64> {
    procfs::boot_time_secs().ok().map(|seconds| seconds as f64)
}

/// Returns the machine ID and PID namespace, in the format of `pidDomain` in Claude Code's process files.
pub fn read_pid_domain() -> String {
    format!(
        "linux:{}:{}",
        read_machine_id(),
        fs::read_link("/proc/self/ns/pid").unwrap_or_default().display()
    )
}

/// Returns information about process `pid`, or `None` if it does not exist or is a zombie.
pub fn read_process_info(pid: i32) -> Option<ProcessInfo> {
    let process = Process::new(pid).ok()?;
    let stat = process.stat().ok().filter(|stat| !matches!(stat.state, 'Z' | 'X'))?;
    Some(ProcessInfo {
        start: stat.starttime.to_string(),
        started: read_boot_time()? + stat.starttime as f64 / procfs::ticks_per_second() as f64,
        parent: stat.ppid,
        has_terminal: stat.tty_nr != 0,
        argv: process.cmdline().unwrap_or_default(),
    })
}

/// Lists the pids of the children of process `pid`.
pub fn list_children(pid: i32) -> Vec<i32> {
    let tasks = Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    tasks.flat_map(|task| task.children().unwrap_or_default()).map(|child| child as i32).collect()
}

/// Reads the OOM kill counters of this process's cgroup and of the whole system.
pub fn read_oom_kills() -> OomKills {
    let read_counter = |path: &Path| {
        let text = fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
    };
    let cgroups = read_trimmed("/proc/self/cgroup");
    // A leaf cgroup may have no memory controller. Its nearest ancestor with one then counts its kills.
    let cgroup = cgroups.lines().find_map(|line| line.strip_prefix("0::/")).and_then(|cgroup_path| {
        Path::new(cgroup_path)
            .ancestors()
            .find_map(|group| read_counter(&Path::new("/sys/fs/cgroup").join(group).join("memory.events")))
    });
    OomKills { cgroup, system: read_counter(Path::new("/proc/vmstat")) }
}

/// A snapshot of `/proc/locks`. Reading it takes no lock, so it cannot block a writer.
pub struct FileLocks(Vec<procfs::Lock>);

impl FileLocks {
    /// Reads the current locks. Returns `None` if `directory` is on a file system shared with other machines,
    /// whose locks this kernel does not list.
    pub fn for_directory(directory: &Path) -> Option<Self> {
        // NFS, SMB, SMB2, CIFS, 9P, FUSE, Ceph and Lustre.
        const SHARED_FILE_SYSTEMS: [u32; 8] =
            [0x6969, 0x517b, 0xfe534d42, 0xff534d42, 0x01021997, 0x65735546, 0x00c36400, 0x0bd00bd0];
        let is_shared = SHARED_FILE_SYSTEMS.contains(&(rustix::fs::statfs(directory).ok()?.f_type as u32));
        if is_shared { None } else { procfs::locks().ok().map(Self) }
    }

    /// Returns the PID of the process that has locked `path`, or `None` if it is not locked.
    pub fn find_holder(&self, path: &Path) -> std::io::Result<Option<i32>> {
        Ok(self.list_holders(path)?.first().copied())
    }

    /// Lists the PID of each process that has a lock on `path`, which may be shared.
    pub fn list_holders(&self, path: &Path) -> std::io::Result<Vec<i32>> {
        let file = path.metadata()?;
        // On Btrfs and overlayfs, `stat` and `/proc/locks` report different device numbers.
        let has_file_open = |pid: i32| {
            let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            descriptors.any(|fd| {
                fs::metadata(fd.path())
                    .is_ok_and(|target| (target.dev(), target.ino()) == (file.dev(), file.ino()))
            })
        };
        let mut holders = Vec::new();
        for lock in self.0.iter().filter(|lock| lock.inode == file.ino()) {
            let pid = lock.pid.unwrap_or(0);
            if rustix::fs::makedev(lock.devmaj, lock.devmin) == file.dev() || has_file_open(pid) {
                holders.push(pid);
            }
        }
        Ok(holders)
    }

    /// Whether a lock taken at time `ts` in `directory` would be listed. A container sees only its own
    /// processes' locks, so it misses a lock that predates it, and may miss one in a directory mounted from
    /// the host.
    pub fn is_lock_visible(&self, directory: &Path, ts: f64) -> bool {
        const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
        let is_in_container =
            fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() != INITIAL_PID_NAMESPACE);
        let is_mount_point = || {
            let directory = super::fs::resolve_path(directory);
            let mounts = Process::myself().and_then(|process| process.mountinfo());
            mounts.is_ok_and(|mounts| mounts.iter().any(|mount| mount.mount_point == directory))
        };
        let predates_container = || read_process_info(1).is_none_or(|init| ts < init.started - 1.0);
        !is_in_container || Some(ts) < read_boot_time() || !predates_container() && !is_mount_point()
    }
}
