//! A property test on random histories of changes to the sources, the manifest and the index.
//!
//! Every archived state stays readable, forgotten text stays removed, and the index equals a rebuilt one. If
//! the mirror or its versions are damaged, or an older backup is restored over the archive, `check` reports
//! any loss. The same holds for a backup that is copied in random order, and for an archive that imports this
//! one with `--from`.
//!
//! `XA_HISTORIES` sets the total number of histories. They are divided among shards, which run in parallel.

mod invariants;
mod model;
mod source;
mod steps;
mod versions;

use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::model::Model;
use self::steps::generate_steps;

const SHARD_COUNT: u32 = 4;
const DEFAULT_HISTORY_COUNT: u32 = 12;

/// Checks the share of the histories that belongs to `shard_index`, with the seed `shard_index + 1`.
fn check_shard(shard_index: u32) {
    let history_count =
        std::env::var("XA_HISTORIES").map_or(DEFAULT_HISTORY_COUNT, |count| count.parse().unwrap());
    let config = Config {
        cases: history_count / SHARD_COUNT + u32::from(shard_index < history_count % SHARD_COUNT),
        rng_seed: RngSeed::Fixed(u64::from(shard_index) + 1),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&generate_steps(), |steps| {
        println!("{steps:?}");
        let mut model = Model::new();
        for (step, follow_up) in &steps {
            model.apply_step(step);
            model.run_follow_up(follow_up);
        }
        model.verify()
    });
    if let Err(error) = result {
        panic!("{error}");
    }
}

#[test]
fn random_histories_lose_no_data_in_shard_0() {
    check_shard(0);
}

#[test]
fn random_histories_lose_no_data_in_shard_1() {
    check_shard(1);
}

#[test]
fn random_histories_lose_no_data_in_shard_2() {
    check_shard(2);
}

#[test]
fn random_histories_lose_no_data_in_shard_3() {
    check_shard(3);
}
