//! Liveness from Codex's per-thread locks.

use std::fs;

use crate::codex::verdicts::VERDICTS_SQL;
use crate::codex::verdicts::add_unanswered_call;
use crate::codex::verdicts::build_terminal_rollout;
use crate::support::*;

fn build_rollout_starting_now(number: u32) -> Rollout {
    let mut rollout = build_terminal_rollout(number);
    rollout.ts = xa_archive::now();
    rollout
}

#[test]
fn open_turn_is_live_while_locked_and_killed_after_unlock() {
    let (home, rollout) = (Home::new(), add_unanswered_call(Rollout::new(1)));
    rollout.save(&home);
    assert_eq!(home.ingest_and_list_verdicts(), ["unknown|||"], "the lock directory does not exist");
    let lock = home.lock_thread(&rollout);
    assert_eq!(home.ingest_and_list_verdicts(), ["live||tool_running|"]);
    home.assert_snapshot("forget_of_locked_thread", 1, &["forget", "--yes", &rollout.id]);
    home.assert_snapshot("resume_of_locked_thread", 1, &["resume", "--dry-run", &rollout.id]);
    home.unlock_thread(&rollout, lock);
    assert_eq!(home.ingest_and_list_verdicts(), ["transcript_only|killed|tool_running|"]);
    home.assert_snapshot("info_of_killed_thread", 0, &["info", &rollout.id]);
    home.assert_index_equals_rebuild();

    fs::remove_file(home.get_thread_lock_path(&rollout.id)).unwrap();
    let mut resumed = rollout;
    resumed.ts = xa_archive::now();
    resumed.turn("Go on", "Built.", 1000).save(&home);
    wait_until("the resumed run to count", || {
        home.ingest_and_list_verdicts() == ["transcript_only|completed|idle|"]
    });
}

#[test]
fn daemon_hooks_record_permission_wait_and_orderly_end() {
    let (home, mut rollout) = (Home::new(), build_rollout_starting_now(1));
    rollout.ts -= 10.0;
    let rollout = add_unanswered_call(rollout);
    rollout.save(&home);
    let lock = home.lock_thread(&rollout);
    home.fire_codex_hooks("app-server", &rollout, &["SessionStart", "PermissionRequest"]);
    assert_eq!(home.ingest().query_rows(VERDICTS_SQL), ["live||awaiting_permission|"]);
    let rollout = rollout.tool_output("call_1", "done").reply("Built.").complete();
    rollout.save(&home);
    assert_eq!(home.ingest().query_rows(VERDICTS_SQL), ["live||idle|"]);
    home.fire_codex_hooks("app-server", &rollout, &["SessionEnd"]);
    fs::remove_file(home.get_thread_lock_path(&rollout.id)).unwrap();
    drop(lock);
    assert_eq!(home.ingest().query_rows(VERDICTS_SQL), ["transcript_only|orderly|idle|"]);
}
