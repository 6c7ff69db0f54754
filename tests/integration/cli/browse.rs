//! `browse` in a real tmux, with a shell script instead of Claude Code.

use std::fs;

use rustix::process::{Pid, kill_process};

use crate::support::*;

/// An 80x24 tmux pane that runs the binary once, and then prints whether the terminal mode was restored.
struct Terminal<'a>(&'a Home);

impl<'a> Terminal<'a> {
    fn run(home: &'a Home, arguments: &str) -> Self {
        home.write_script(
            "claude",
            r#"echo "$*" > "$HOME/resumed"; read -r line; echo "read $line"; read -r line"#,
        );
        let script = format!(
            "PATH=$HOME/bin:$PATH; stty -g > before; sh -c 'echo $$ > pid; exec \"$0\" {arguments}' '{BINARY}'
            status=$?; stty -g | cmp -s - before && echo \"restored, status $status\"; exec sleep 600"
        );
        let terminal = Self(home);
        terminal.tmux(&["new-session", "-d", "-s", "me", "-x80", "-y24", "sh", "-c", &script]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.0.build_command("tmux").args(arguments).output().unwrap().stdout).unwrap()
    }

    fn press(&self, keys: &[&str]) -> &Self {
        self.tmux(&[&["send-keys", "-t", "=me:"], keys].concat());
        self
    }

    /// Waits until the screen has all of `texts`, and returns it.
    fn wait_for_screen(&self, texts: &[&str]) -> String {
        let mut screen = String::new();
        wait_until(&texts.join(" and "), || {
            let captured = self.tmux(&["capture-pane", "-p", "-t", "=me:"]);
            if captured != screen {
                println!("{captured}");
            }
            screen = captured;
            texts.iter().all(|text| screen.contains(text))
        });
        screen
    }

    fn assert_restored_with_status(&self, status: i32) {
        self.wait_for_screen(&[&format!("restored, status {status}")]);
        assert_eq!(
            self.tmux(&["display", "-p", "-t", "=me:", "#{alternate_on} #{cursor_flag} #{mouse_any_flag}"]),
            "0 1 0\n"
        );
    }
}

/// Archives three conversations. Only the first, which is the oldest, has a working directory that exists.
fn create_home_with_three_conversations() -> (Home, TranscriptBuilder) {
    let home = Home::new();
    let directory = home.path().join("orchard");
    fs::create_dir(&directory).unwrap();
    let output: String = (1..=90)
        .map(|number| format!("row {number} {}\n", if number == 70 { "canker" } else { "ok" }))
        .collect();
    let mut first_transcript = TranscriptBuilder::new(1)
        .prompt("Prune the pears")
        .bash("./inspect")
        .tool_result(&output, false)
        .reply("Pruned.");
    for entry in &mut first_transcript.entries {
        entry["cwd"] = json!(directory);
    }
    let transcript = xa_archive::ArchivePaths::new(&home.claude_dir)
        .transcript(directory.to_str().unwrap(), &first_transcript.id);
    write_file(&transcript.unwrap(), first_transcript.to_jsonl());
    TranscriptBuilder { ts: first_transcript.ts + 100.0, ..TranscriptBuilder::new(2) }
        .prompt("Water the quinces")
        .reply("Watered.")
        .save(&home);
    TranscriptBuilder { ts: first_transcript.ts + 200.0, ..TranscriptBuilder::new(3) }
        .prompt("Net the cherries")
        .bash("./net")
        .save(&home);
    home.ingest();
    (home, first_transcript)
}

#[test]
fn typed_query_opens_passage_and_resumes_agent() {
    let (home, first_transcript) = create_home_with_three_conversations();
    let terminal = Terminal::run(&home, "browse");
    terminal.wait_for_screen(&["› Net the cherries", "Water the quinces", "1 of 3", "Bash: ./net"]);
    terminal.press(&["cank"]).wait_for_screen(&["› Prune the pears", "1 of 1", "row 70 canker"]);
    terminal.press(&["Enter"]).wait_for_screen(&["▌     row 70 canker"]);
    terminal.press(&["Enter"]).wait_for_screen(&["84 more\n", "Pruned."]);
    terminal.press(&["/", "row 88", "Enter"]).wait_for_screen(&["▌     row 88 ok", "Esc back"]);
    terminal.press(&["r"]);
    wait_until("the agent", || {
        fs::read_to_string(home.path().join("resumed"))
            .is_ok_and(|content| content == format!("--resume {}\n", first_transcript.id))
    });
}

#[test]
fn resume_without_selector_opens_browser_and_stays_open_on_error() {
    let (home, first_transcript) = create_home_with_three_conversations();
    let terminal = Terminal::run(&home, "resume --dry-run -- --model opus");
    terminal.wait_for_screen(&["1 of 3"]);
    terminal
        .press(&["C-r"])
        .wait_for_screen(&["Cannot resume: its directory /work/demo is missing", "Resume in:"]);
    terminal.press(&["Escape"]).wait_for_screen(&["? keys"]);
    terminal.press(&["project=orchard", "C-r"]).assert_restored_with_status(0);
    let printed = terminal.tmux(&["capture-pane", "-pJ", "-t", "=me:"]);
    assert!(printed.contains(&format!("claude --resume {} --model opus", first_transcript.id)), "{printed}");
}

#[test]
fn missing_directory_comes_from_option_or_prompt() {
    for (options, typed_path) in
        [("--in orchard", None), ("--fresh --in orchard", None), ("", Some("~/orchard"))]
    {
        let (home, _) = create_home_with_three_conversations();
        let terminal = Terminal::run(&home, &format!("resume --dry-run {options}"));
        terminal.wait_for_screen(&["1 of 3"]);
        terminal.press(&["C-r"]);
        if let Some(path) = typed_path {
            terminal.wait_for_screen(&["Resume in:"]);
            terminal.press(&["C-u", "/nowhere", "Enter"]).wait_for_screen(&["/nowhere is not a directory"]);
            terminal.press(&["C-u", path, "Enter"]);
        }
        terminal.assert_restored_with_status(0);
        let printed = terminal.tmux(&["capture-pane", "-pJ", "-t", "=me:"]);
        assert!(printed.contains("/orchard && claude"), "{printed}");
    }
}

#[test]
fn titles_match_loosely_and_counts_cover_unloaded_rows() {
    let (home, _) = create_home_with_three_conversations();
    for number in 10..50 {
        TranscriptBuilder::new(number)
            .prompt(&format!("Weed bed {number}"))
            .reply(&format!("Nettles are gone from bed {number}."))
            .save(&home);
    }
    let terminal = Terminal::run(&home, "browse");
    terminal.wait_for_screen(&["1 of 43 "]);
    terminal.press(&["C-j", "C-j", "C-k"]).wait_for_screen(&["2 of 43 "]);
    for (text, expected) in [
        ("nettles", ["Weed bed", "1 of 40 "]),
        ("uince", ["› Water the quinces", "1 of 1 "]),
        ("wtrqnc", ["› Water the quinces", "1 of 1 "]),
        ("!weed !orchard", ["› Net the cherries", "1 of 2 "]),
        ("net", ["› Net the cherries", "1 of 41 "]),
        ("!CHERR net", ["› Weed bed", "1 of 40 "]),
    ] {
        terminal.press(&["C-u", text]).wait_for_screen(&[&format!("> {text}\n"), expected[0], expected[1]]);
    }
}

#[test]
fn preview_shows_rendered_messages_and_diff_opens() {
    let mut transcript = TranscriptBuilder::new(1).prompt("Plant a fig");
    for turn in 1..=20 {
        transcript = transcript
            .reply("Interim.")
            .reply(&format!("Answer {turn}."))
            .prompt(&format!("Question {turn}"));
    }
    let transcript =
        transcript.write_call("/work/demo/a", None, "fig\n").write_call("/work/demo/b", None, "sloe\n");
    let home = archive_transcripts([transcript.reply("## Done\n- **Two** `files`")]);
    let terminal = Terminal::run(&home, "browse");
    let screen = terminal.wait_for_screen(&[
        "you       Plant a fig\n ⋮",
        "Answer 20.",
        "claude    Done",
        "• Two files",
    ]);
    assert!(!screen.contains("Interim") && !screen.contains("Where"), "{screen}");
    terminal.press(&["C-o"]).wait_for_screen(&["+fig", "+sloe", "diff 1 of 2"]);
    terminal.press(&["]"]).wait_for_screen(&["▌ --- /dev/null", "diff 2 of 2"]);
    terminal.press(&["q", "Enter"]).wait_for_screen(&["Answer 1."]);
    terminal.press(&["G"]).wait_for_screen(&["▌ • Two files"]);
    terminal.press(&["d"]).wait_for_screen(&["diff 1 of 2"]);
}

#[test]
fn show_without_selector_opens_subagent_passage() {
    let (home, _) = create_home_with_three_conversations();
    let parent = TranscriptBuilder::new(4).prompt("Explore the wall").reply("Explored.").save(&home);
    let subagent = home.get_sidecar_path(&parent.id, "subagents/agent-a1.jsonl");
    write_file(
        &subagent,
        TranscriptBuilder::new(4).prompt("Look north").reply("A medlar grows there.").to_jsonl(),
    );
    let terminal = Terminal::run(&home, "show");
    terminal.wait_for_screen(&["1 of 4"]);
    terminal.press(&["medlar", "Enter"]).wait_for_screen(&["subagent a1", "▌ A medlar grows there."]);
    terminal.press(&["q"]).wait_for_screen(&["Explored."]);
    terminal.press(&["q", "Escape"]).assert_restored_with_status(0);
}

#[test]
fn label_or_id_selects_session_and_id_is_copied_to_clipboard() {
    let (home, first_transcript) = create_home_with_three_conversations();
    home.run_ok(&["label", &first_transcript.id, "autumn"]);
    let terminal = Terminal::run(&home, "browse 00000002-");
    terminal.wait_for_screen(&["› Water the quinces"]);
    terminal.tmux(&["set-option", "-g", "set-clipboard", "on"]);
    terminal
        .press(&["C-u", "autumn", "C-y"])
        .wait_for_screen(&["› autumn: Prune", &format!("Copied {} by OSC 52", first_transcript.id)]);
    assert_eq!(terminal.tmux(&["show-buffer"]), first_transcript.id);
}

#[test]
fn signal_restores_terminal() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let home = Home::new();
        let terminal = Terminal::run(&home, "browse");
        terminal.wait_for_screen(&["There are no sessions yet"]);
        let pid = fs::read_to_string(home.path().join("pid")).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
        terminal.assert_restored_with_status(128 + signal.as_raw());
    }
}

#[test]
fn browser_strips_archived_escape_sequences() {
    let home = Home::new();
    let escapes = "\x1b]2;taken\x07 \x1b[41m \u{9b}41m \x1b]52;c;dGFrZW4=\x07 \u{202e}";
    let transcript = TranscriptBuilder::new(1).entry(
        json!({"type": "user", "cwd": format!("/{escapes}"), "message": {"content": format!("medlar {escapes}")}}),
    );
    transcript
        .tool_call(escapes, json!({escapes: escapes}))
        .tool_result(escapes, true)
        .reply(&format!("{escapes} done"))
        .save(&home);
    home.ingest();
    let terminal = Terminal::run(&home, "browse");
    terminal.wait_for_screen(&["1 of 1"]);
    terminal.tmux(&["pipe-pane", "-t", "=me:", "cat > \"$HOME/sent\""]);
    terminal.press(&["medlar", "Tab"]).wait_for_screen(&["> medlar", "prompt    medlar", "done"]);
    terminal.press(&["Enter", "o"]).wait_for_screen(&["done", "Esc back"]);
    terminal.press(&["C-c"]).assert_restored_with_status(0);
    let read_sent_bytes =
        || String::from_utf8_lossy(&fs::read(home.path().join("sent")).unwrap()).into_owned();
    wait_until("the last bytes", || read_sent_bytes().contains("restored"));
    for part in ["\x1b]", "\x1b[41m", "\u{9b}", "\x07", "\u{202e}"] {
        assert!(!read_sent_bytes().contains(part), "{part:?} was sent");
    }
}

#[test]
fn browser_without_terminal_is_usage_error() {
    let home = Home::new();
    for subcommand in ["browse", "resume", "show"] {
        let command_item = home.run(&[subcommand]);
        assert_eq!((command_item.status, &command_item.stdout[..]), (Some(2), ""), "{subcommand}");
        assert!(command_item.stderr.contains("needs a terminal"), "{}", command_item.stderr);
    }
    assert!(home.run(&["show", "--raw"]).stderr.contains("need a session"));
    assert_eq!(home.run(&["resume", "--all"]).status, Some(2));
}

#[test]
fn codex_thread_is_searched_and_resumed() {
    let (home, _) = create_home_with_three_conversations();
    let (id, directory) = ("019cae6a-5000-7000-8000-000000000000", home.path().join("orchard"));
    let command_item = json!({"type": "CommandExecution", "id": "exec-1", "command": "./graft", "exit_code": 3, "aggregated_output": "no scion"});
    let lines = [
        ("session_meta", json!({"id": id, "cwd": directory, "originator": "codex_exec"})),
        ("event_msg", json!({"type": "task_started"})),
        ("event_msg", json!({"type": "user_message", "message": "Graft the medlar"})),
        ("event_msg", json!({"type": "item_completed", "item": command_item})),
        ("event_msg", json!({"type": "agent_message", "message": "It did not take."})),
        ("event_msg", json!({"type": "task_complete"})),
    ]
    .map(|(kind, payload)| json!({"timestamp": "2026-03-02T12:00:00Z", "type": kind, "payload": payload}));
    let rollout = format!(".codex/sessions/2026/03/02/rollout-2026-03-02T12-00-00-{id}.jsonl");
    write_file(&home.path().join(rollout), format_json_lines(&lines));
    let terminal = Terminal::run(&home, "resume --dry-run");
    terminal.wait_for_screen(&["1 of 4"]);
    terminal.press(&["scion"]).wait_for_screen(&["› Graft the medlar", "1 of 1", "no scion"]);
    terminal.press(&["C-r"]).assert_restored_with_status(0);
    let printed = terminal.tmux(&["capture-pane", "-pJ", "-t", "=me:"]);
    assert!(printed.contains(&format!("codex resume {id}")), "{printed}");
}
