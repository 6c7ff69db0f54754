//! A pasted error finds other occurrences of the same error.

use super::ranking::{archive_conversations, assert_ranks_higher, rank_conversations};
use crate::support::*;

/// Each archived error, and the same error with other values.
const ERRORS: [(&str, &str); 7] = [
    (
        "fatal: Unable to create '/srv/api/.git/index.lock': Operation not permitted",
        "fatal: Unable to create '/srv/shop/.git/index.lock': Operation not permitted",
    ),
    ("Cannot find module \"/srv/api/db.js\"", "Cannot find module \"/home/u/web/auth.js\""),
    (
        "dial tcp 10.0.0.7:5432: connect: connection refused",
        "dial tcp 127.0.0.1:6379: connect: connection refused",
    ),
    ("fatal: bad object f3a9c1e77 in pack #12", "fatal: bad object 0b7d2c4aa in pack #907"),
    (
        "error[E0308]: mismatched types\n  --> src/main.rs:4:18\n   | expected integer",
        "error[E0308]: mismatched types\n  --> lib/parse.rs:97:5\n   | expected integer",
    ),
    (r"Access denied: cannot replace C:\Users\a\out.dll", r"Access denied: cannot replace D:\build\app.exe"),
    (
        r#"quota exceeded: {"detail": "used 91 of 90 slots"}"#,
        r#"quota exceeded: {"detail": "used 12 of 10 slots"}"#,
    ),
];

#[test]
fn error_with_other_values_ranks_above_its_words_in_other_order() {
    let home = Home::new();
    for (number, (archived, _)) in (1..).zip(ERRORS) {
        TranscriptBuilder::new(number)
            .prompt("Build it")
            .bash("make")
            .tool_result(archived, true)
            .save(&home);
        let reversed = Vec::from_iter(archived.split_whitespace().rev()).join(" ");
        TranscriptBuilder::new(100 + number).prompt(&reversed).reply(&reversed).save(&home);
    }
    home.ingest();
    for (number, (_, pasted)) in (1..).zip(ERRORS) {
        assert_eq!(rank_conversations(&home, &[pasted]).first(), Some(&number), "{pasted}");
        assert_eq!(rank_conversations(&home, &["--exact", pasted]), [0; 0], "{pasted}");
        assert_eq!(home.run(&["search", pasted]).stderr, "", "{pasted}");
    }
}

#[test]
fn error_with_same_values_ranks_above_one_with_others() {
    let (other, same) = ERRORS[0];
    assert_ranks_higher(
        same,
        &|transcript| transcript.prompt("Hello").bash("cat log").tool_result(same, false),
        &|transcript| transcript.prompt(other).bash("git add").tool_result(other, true),
    );
}

#[test]
fn failed_call_ranks_above_mention() {
    for error in ["ECONNRESET", "connection refused", "could not open the lock file"] {
        assert_ranks_higher(
            error,
            &|transcript| transcript.prompt("Hello").bash("make").tool_result(error, true),
            &|transcript| transcript.prompt("Hello").reply(&format!("You may see {error}")),
        );
    }
}

#[test]
fn absolute_path_among_words_is_optional_unless_quoted() {
    let home = archive_conversations([&|transcript| transcript.prompt("Rotate the keys in /srv/api/keys")]);
    assert_eq!(rank_conversations(&home, &["where did I rotate keys in /srv/shop/keys"]), [1]);
    assert_eq!(rank_conversations(&home, &["where did I rotate keys in \"/srv/shop/keys\""]), [0; 0]);
    assert_eq!(rank_conversations(&home, &["/srv/shop/keys"]), [0; 0]);
}
