//! Fuzzes the target of `src/fuzz.rs` that the variable `PARSER` names.

#![no_main]

use std::sync::LazyLock;

use xa_archive::fuzz::{TARGETS, Target};

static SELECTED_TARGET: LazyLock<Target> = LazyLock::new(|| {
    let requested = std::env::var("PARSER").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == requested);
    let names: Vec<_> = TARGETS.iter().map(|(name, _)| name).collect();
    found.unwrap_or_else(|| panic!("set PARSER to one of {names:?}")).1
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| SELECTED_TARGET(data));
