//! Help, completions, manual pages and usage errors.

use crate::support::*;

#[test]
fn help_completions_and_manual_pages_are_written() {
    let home = Home::new();
    home.assert_snapshot("help", 0, &["--help"]);
    for subcommand in ["query", "search", "restore", "resume"] {
        home.assert_snapshot(&format!("help_{subcommand}"), 0, &[subcommand, "--help"]);
    }
    assert!(home.run_ok(&["completions", "bash"]).contains("--count-by"));
    assert!(home.run_ok(&["man"]).contains(".TH xa-archive"));
    home.run_ok(&["man", "pages"]);
    assert!(home.path().join("pages/xa-archive-search.1").exists());
    assert_eq!(home.run_ok(&["--version"]).trim(), concat!("xa-archive ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn list_subcommand_suggests_query() {
    Home::new().assert_snapshot("list_subcommand", 2, &["list"]);
}
