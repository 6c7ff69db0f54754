//! Determines whether a conversation is in use, in which case `resume`, `restore` and `forget` must not change
//! it.

use crate::platform::process_types::Liveness;

/// A run of unknown liveness counts as ended once its conversation has had no entry for this many minutes.
pub const INACTIVITY_TIMEOUT_MINUTES: f64 = 10.0;

/// One process that ran a conversation.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub started: Option<f64>,
    pub liveness: Liveness,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InUse {
    SeenAlive,
    /// A run has unknown liveness, and may have written the latest entries.
    MayBeAlive,
}

/// Returns how a conversation is in use, given its `runs` and the times of its latest entries. Another machine's
/// clock may be ahead, but a time far in the future must not keep the conversation in use until then.
pub fn classify_use(runs: &[Run], entry_times: &[f64], now: f64) -> Option<InUse> {
    let iter_runs = |liveness| runs.iter().filter(move |run| run.liveness == liveness);
    let is_superseded = |run: &Run| iter_runs(Liveness::Dead).any(|ended| ended.started > run.started);
    let is_recent = |ts: &f64| (now - ts).abs() <= INACTIVITY_TIMEOUT_MINUTES * 60.0;
    if iter_runs(Liveness::Alive).next().is_some() {
        Some(InUse::SeenAlive)
    } else if entry_times.iter().any(is_recent) && !iter_runs(Liveness::Unknown).all(is_superseded) {
        Some(InUse::MayBeAlive)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::InUse::{MayBeAlive, SeenAlive};
    use super::Liveness::{Alive, Dead, Unknown};
    use super::*;

    #[test]
    fn conversation_is_in_use_only_with_live_run_or_recent_unknown_run() {
        // The liveness of each run in order of start, and the age of its last entry in seconds.
        let cases: [(&[Liveness], f64, _); 9] = [
            (&[Alive, Dead], 9000.0, Some(SeenAlive)),
            (&[Unknown], 599.0, Some(MayBeAlive)),
            (&[Unknown], 601.0, None),
            (&[Unknown], -60.0, Some(MayBeAlive)),
            (&[Unknown], -9000.0, None),
            (&[Unknown, Dead], 1.0, None),
            (&[Unknown, Dead, Unknown], 1.0, Some(MayBeAlive)),
            (&[Dead], 1.0, None),
            (&[], 1.0, None),
        ];
        for (run_states, age, expected) in cases {
            let runs: Vec<Run> = run_states
                .iter()
                .zip(0..)
                .map(|(&liveness, index)| Run { started: Some(index.into()), liveness })
                .collect();
            assert_eq!(classify_use(&runs, &[1e6 - age], 1e6), expected, "{run_states:?}, {age} s ago");
        }
    }
}
