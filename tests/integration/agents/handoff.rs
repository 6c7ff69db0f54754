//! `resume --fresh --agent` between every two agents, with shell scripts instead of their CLIs.

use xa_archive::Agent;

use super::*;

#[test]
fn every_agent_takes_over_from_every_agent() {
    let home = Home::new();
    TranscriptBuilder::new(1).prompt("Task of claude").reply("Started").save(&home);
    Rollout::new(2).turn("Task of codex", "Started", 100).save(&home);
    pi::save_turn(&home, "Task of pi");
    copilot::save_turn(&home, "Task of copilot");
    opencode::save_turn(&home, "Task of opencode");
    gemini::save_turn(&home, "Task of gemini");
    let sessions = home.ingest().list_sessions();
    for target in Agent::ALL {
        home.write_script(target.as_str(), r#"printf '%s\n' "$(basename "$0")" "$@" > arguments"#);
    }
    for source in Agent::ALL {
        let session = sessions.iter().find(|session| session["agent"] == source.as_str()).unwrap();
        let conversation = expect_str(&session["claude_session_id"]);
        for target in Agent::ALL.map(|agent| agent.as_str()) {
            let arguments = ["resume", conversation, "--fresh", "--agent", target, "--in", "."];
            run_command_ok(&mut home.build_command_with_fakes(BINARY, &arguments));
            let output = home.read_file_or_empty("arguments");
            let (command, prompt) = output.trim_end().rsplit_once('\n').unwrap();
            let option = match target {
                "copilot" => "\n--interactive",
                "opencode" => "\n--prompt",
                "gemini" => "\n--prompt-interactive",
                _ => "",
            };
            assert_eq!(command, format!("{target}{option}"));
            assert_contains(prompt, &format!("Take over the work of conversation {conversation} "));
            let brief = read_file(prompt.split('"').nth(1).unwrap().as_ref());
            assert_contains(&brief, &format!("Task of {source}"));
        }
    }
}
