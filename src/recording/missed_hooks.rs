//! Finds conversations that started with no hook call, which every cause of broken hooks results in.

use std::collections::HashSet;
use std::path::Path;

use crate::agents::locator::Locator;
use crate::agents::traits::HookIntegration;
use crate::event_log::event::OwnEvent;
use crate::platform::fs;
use crate::storage::heartbeat::HookHeartbeat;
use crate::storage::host_dir::{HOSTS_DIR, HostDir, MIRROR_DIR};

/// A session can wait at its prompt for this many seconds between its `SessionStart` and its first entry.
const MAX_IDLE_SECONDS: f64 = 30.0 * 86_400.0;

/// Whether enough conversations started in the agent's `directory` after `heartbeat`, with no hook reporting
/// their start, for `hooks` to count as broken.
pub(super) fn has_missed_hooks(
    hooks: &dyn HookIntegration,
    directory: &Path,
    state_dir: &Path,
    host_dir: &HostDir,
    heartbeat: HookHeartbeat,
) -> bool {
    let threshold = hooks.spec().missed_hook_threshold;
    let mut conversations = hooks.list_new_conversations(directory, heartbeat.ts, threshold);
    if let Some(delay) = hooks.spec().first_hook_delay.filter(|_| heartbeat.hook_ran) {
        conversations.retain(|(_, started)| fs::now() - started > delay);
    }
    if conversations.len() < threshold {
        return false;
    }
    // A conversation that was restored from another host is a new file too.
    let other_hosts =
        fs::iter_dir_entries(&state_dir.join(HOSTS_DIR)).filter(|host| host.path() != host_dir.root);
    let mirrors: Vec<_> =
        other_hosts.map(|host| Locator::for_mirror(&host.path().join(MIRROR_DIR))).collect();
    let mut unreported: HashSet<String> = conversations.into_iter().map(|(id, _)| id).collect();
    unreported.retain(|id| mirrors.iter().all(|mirror| mirror.find_transcript(id, None).is_none()));
    host_dir.get_event_log().find_map_since(heartbeat.ts - MAX_IDLE_SECONDS, |event| {
        if let Some(OwnEvent::Started(started)) = event.as_own_event() {
            unreported.remove(&started.conversation);
        }
        (unreported.len() < threshold).then_some(())
    });
    unreported.len() >= threshold
}
