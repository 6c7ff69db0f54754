//! `secrets` lists what is worth rotating, and shows where it is.

use super::outputs::{ALPHANUMERIC, generate_random_string};
use crate::support::*;

fn archive_secrets() -> Home {
    let token = format!("ghp_{}", generate_random_string("listing", 36, ALPHANUMERIC));
    let later =
        |number| TranscriptBuilder { ts: T0 + f64::from(number) * DAY, ..TranscriptBuilder::new(number) };
    archive_transcripts([
        TranscriptBuilder::new(1)
            .prompt("Deploy")
            .bash("mysql -u root -pTr0ub4dor9 shop")
            .tool_result("DB_PASSWORD=postgres", false),
        later(2)
            .prompt("The box rejects Tr0ub4dor9 since Monday")
            .reply(&format!("Then push with {token} instead.")),
        later(3).prompt("if (token === '--force') return;"),
    ])
}

#[test]
fn secrets_are_listed_without_their_values() {
    let home = archive_secrets();
    home.assert_snapshot("secrets", 0, &["secrets"]);
    let rows = home.run_json(&["secrets"]);
    assert_json_includes(
        &rows[0],
        json!({"kind": "github-token", "preview": "ghp_… (40 characters)", "conversation_count": 1}),
    );
    assert_json_includes(
        &rows[1],
        json!({"kind": "password", "conversation_count": 2, "first_seen": T0 + 2.0, "last_seen": T0 + 2.0 * DAY + 1.0}),
    );
    let command = shlex::split(expect_str(&rows[1]["command"])).unwrap();
    home.assert_snapshot("secrets_where", 0, &Vec::from_iter(command[1..].iter().map(String::as_str)));
}

#[test]
fn filter_selects_the_secrets_of_matching_sessions() {
    let home = archive_secrets();
    let list_kinds = |filter| get_string_column(&home.run_json(&["secrets", filter]), "kind");
    assert_eq!(list_kinds("title~Deploy"), ["password"]);
    assert_eq!(list_kinds("title~box"), ["github-token", "password"]);
    assert_eq!(list_kinds("title~force"), [""; 0]);
}

#[test]
fn id_survives_a_rebuild_and_does_not_depend_on_the_value() {
    let list_ids = |home: &Home| get_string_column(&home.run_json(&["secrets"]), "id");
    let [home, other] = ["Tr0ub4dor9", "Gl4cierMoth9"].map(|value| {
        archive_transcripts([TranscriptBuilder::new(1).prompt(&format!("DB_PASSWORD={value}"))])
    });
    let ids = list_ids(&home);
    std::fs::remove_file(home.state_dir.join("index.db")).unwrap();
    assert_eq!((list_ids(&home), list_ids(&other), ids.len()), (ids.clone(), ids, 1));
    assert_contains(&home.run_failing(&["secrets", "--where", "0000"]), "no secret has the id `0000`");
}

#[test]
fn count_includes_encoded_copies_and_excludes_an_ordinary_word() {
    let home = archive_transcripts([
        TranscriptBuilder::new(1).prompt("Go").reply("DB_PASSWORD=Gl4cier!Moth9\nSMTP_PASSWORD=sunflower"),
        TranscriptBuilder::new(2).prompt("Plant a sunflower at https://example.com/Gl4cier%21Moth9"),
    ]);
    let format_row = |row: &Value| format!("{} {}", expect_str(&row["preview"]), row["conversation_count"]);
    let rows = sort_strings(home.run_json(&["secrets"]).iter().map(format_row).collect());
    assert_eq!(rows, ["… (13 characters) 2", "… (9 characters) 1"]);
}

#[test]
fn removal_that_would_change_other_text_is_refused() {
    for (text, reason) in [
        ("DB_PASSWORD=shopfront\n\nThen run `import shopfront`.", "ordinary text"),
        ("OLD_PASSWORD=Xk29fLq81mzR\nNEW_PASSWORD=Xk29fLq81mzR-Hv73Tq", "remove that one first"),
    ] {
        let home = archive_transcripts([TranscriptBuilder::new(1).prompt("Go").reply(text)]);
        let rows = home.run_json(&["secrets"]);
        let shortest = rows
            .iter()
            .min_by_key(|row| {
                expect_str(&row["preview"])
                    .trim_start_matches(|c: char| !c.is_ascii_digit())
                    .split(' ')
                    .next()
                    .unwrap()
                    .parse::<u32>()
                    .unwrap()
            })
            .unwrap();
        let before = home.read_mirror();
        assert_contains(
            &home.run_failing(&["secrets", "--remove", expect_str(&shortest["id"]), "--yes"]),
            reason,
        );
        assert_trees_equal(&home.read_mirror(), &before);
    }
}
