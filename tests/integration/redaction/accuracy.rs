//! The model-written sets in `sets/`: secrets that must be masked, and harmless passages that must not change.

use serde::Deserialize;

use super::outputs::{ALPHANUMERIC, generate_random_string};
use crate::support::*;

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    location: String,
    /// The command, path, question or tool name that goes with `text`.
    #[serde(default)]
    context: String,
    /// In a secret's case, the first `@@` stands for the value.
    text: String,
    /// The kind of value to generate.
    #[serde(default)]
    pub value: String,
}

/// Loads every case of the sets named `kind`.
pub fn load_cases(kind: &str) -> Vec<Case> {
    let load = |number| {
        let path = get_repository_path(&format!("tests/integration/redaction/sets/{kind}-{number}.json"));
        serde_json::from_str::<Vec<Case>>(&read_file(&path)).unwrap()
    };
    (1..=7).flat_map(load).collect()
}

/// Generates a value of `kind` from `seed`.
pub fn generate_value(kind: &str, seed: &str) -> String {
    let generate =
        |salt: usize, length, alphabet| generate_random_string(&format!("{seed} {salt}"), length, alphabet);
    let generate_word = |salt: usize| -> String {
        let (consonants, vowels) = (generate(salt, 4, "bdfgklmnprstvz"), generate(salt + 10, 4, "aeiou"));
        consonants.chars().zip(vowels.chars()).flat_map(<[char; 2]>::from).collect()
    };
    let (digits, hex) = ("0123456789", "0123456789abcdef");
    match kind {
        "password" => format!("K{}{}!", &generate_word(0)[1..], generate(1, 2, digits)),
        "plain" => generate_word(0) + &generate(1, 2, digits),
        "phrase" => [0, 1, 2].map(generate_word).join("-"),
        "hex" => generate(0, 32, hex),
        "hex64" => generate(0, 64, hex),
        "random" => generate(0, 32, ALPHANUMERIC),
        "base64" => format!(
            "{}+{}/{}=",
            generate(0, 9, ALPHANUMERIC),
            generate(1, 20, ALPHANUMERIC),
            generate(2, 12, ALPHANUMERIC)
        ),
        "base32" => generate(0, 32, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
        "uuid" => [(0, 8), (1, 4), (2, 4), (3, 4), (4, 12)]
            .map(|(salt, length)| generate(salt, length, hex))
            .join("-"),
        "digits" => generate(0, 6, digits),
        _ => panic!("unknown kind of value `{kind}`"),
    }
}

impl Case {
    /// Builds conversation `number`, which has this case with `value`.
    pub fn build_transcript(&self, number: u32, value: &str) -> TranscriptBuilder {
        let text = if value.is_empty() { self.text.clone() } else { self.text.replacen("@@", value, 1) };
        let start = TranscriptBuilder::new(number).prompt("Get the service running");
        let transcript = match self.location.as_str() {
            "prompt" => start.reply("What next?").prompt(&text),
            "answer" => start.reply(&self.context).prompt(&text),
            "reply" => start.reply(&text),
            "command" => start.bash(&text).tool_result("ok", false),
            "output" => start.bash(&self.context).tool_result(&text, false),
            "write" => start
                .tool_call("Write", json!({"file_path": self.context, "content": text}))
                .tool_result("Written", false),
            _ => {
                start.tool_call(&self.context, serde_json::from_str(&text).unwrap()).tool_result("ok", false)
            }
        };
        transcript.reply("Done.")
    }
}

/// Whether `text` has all of a short `value`, or 12 consecutive characters of a long one.
pub fn contains_part(text: &str, value: &str) -> bool {
    let length = value.len().min(12);
    (0..=value.len() - length).any(|start| text.contains(&value[start..start + length]))
}

#[test]
fn every_secret_form_is_masked() {
    let cases = load_cases("secrets");
    let values = Vec::from_iter(cases.iter().map(|case| generate_value(&case.value, &case.name)));
    let home = archive_transcripts(
        (1..)
            .zip(cases.iter().zip(&values))
            .map(|(number, (case, value))| case.build_transcript(number, value)),
    );
    let export = |options: &[&str]| {
        ["markdown", "jsonl"]
            .map(|format| home.run_ok(&[&["export", "--format", format], options].concat()))
            .concat()
    };
    let list_shown = |text: &str| -> Vec<String> {
        let numbered = cases.iter().zip(&values).enumerate();
        numbered
            .filter(|(_, (_, value))| contains_part(text, value))
            .map(|(index, (case, _))| format!("{} {}", index / 50 + 1, case.name))
            .collect()
    };
    assert_eq!(list_shown(&export(&["--no-redact"])).len(), cases.len());
    let masked = export(&[]);
    let leaks =
        masked.lines().filter(|line| line.len() < 2000 && values.iter().any(|value| line.contains(value)));
    assert_eq!(list_shown(&masked), [""; 0], "{:#?}", Vec::from_iter(leaks.take(10)));
}

#[test]
fn harmless_passages_are_unchanged() {
    let cases = load_cases("harmless");
    let home = archive_transcripts((1..).zip(&cases).map(|(number, case)| case.build_transcript(number, "")));
    let export = home.run_ok(&["export", "--format", "markdown"]);
    let sessions = export.split("\n- **Session:** `").skip(1);
    assert_eq!(sessions.clone().count(), cases.len());
    let changed = sessions
        .filter(|text| text.contains("[redacted:"))
        .map(|text| text[..8].parse::<usize>().unwrap() - 1);
    let names = changed.map(|index| format!("{} {}", index / 50 + 1, cases[index].name));
    // `password: 'i-lucide-lock-keyhole'` cannot be told from a passphrase.
    assert_eq!(sort_strings(names.collect()), ["4 credential-icon-map"]);
}
