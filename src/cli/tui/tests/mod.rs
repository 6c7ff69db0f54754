//! Sends keys to the browser and compares whole screens. `XA_BLESS=1` rewrites the snapshots; review the
//! diff.

use std::path::Path;

use crate::agents::registry::Agent;
use crate::analysis::steps::StepKind;
use crate::index::selector::Target;
use crate::output::terminal::Tone;
use crate::search::passage::TextKind;
use crate::views::search::Hit;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::prelude::*;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;

use super::browser::{Browser, Effect, Environment};
use super::fetch::{Item, Listing, Preview, PreviewMessage, Refusal, Request, Response, RowCount};
use super::page::Block;
use super::styled::{PLAIN, StyledText};
use super::view;

const TITLES: [&str; 3] =
    ["Net the cherries", "梨の剪定 and a title that is far too long to fit its column", "Water the quinces"];
const POSTMORTEM: &str = "\x1b[1m\x1b[31mKilled during a tool call\x1b[0m\nWhere     /srv/orchard  main";

/// Builds the list row at `index`. It has one hit unless `words` is empty.
fn build_item(index: usize, words: &str) -> Item {
    let hit = Hit {
        session_id: String::new(),
        conversation_id: String::new(),
        host: "local".into(),
        agent: Agent::Claude,
        kind: TextKind::ToolOutput,
        ts: Some(2.0),
        snippet: "…row 30 canker row 31 ok…".into(),
        matches: Vec::from_iter(Some(10..16)),
        exact: true,
        title: None,
        project: None,
        ending: None,
        agent_id: None,
        spilled_to: None,
    };
    Item {
        target: Target::conversation("local", &format!("{words}{index}")),
        id: format!("{words}{index}"),
        title: TITLES[index % TITLES.len()].into(),
        project: "orchard".into(),
        ending: "killed during a tool call".into(),
        tone: if index % 3 == 1 { Tone::Bad } else { Tone::Good },
        agent: if index % 3 == 2 { Agent::Codex } else { Agent::Claude },
        title_matches: Vec::new(),
        last_active: Some(-3600.0 * index as f64),
        hits: Vec::from_iter((!words.is_empty()).then_some(hit)),
    }
}

/// Builds a conversation of five steps, two of which fold.
fn build_blocks() -> Vec<Block> {
    let rows = (1..=40).map(|n| format!("    row {n} {}\n", if n % 15 == 0 { "canker" } else { "ok" }));
    let steps = [
        (StepKind::Prompt, "\nYou\nLook for canker.".to_owned(), None),
        (StepKind::ToolCall, "  > Task inspect\n    every tree".into(), Some("  > Task inspect")),
        (StepKind::ToolResult, rows.collect(), Some("    row 1 ok\n    … 39 more")),
        (StepKind::Reply, format!("\nClaude\n  {}", "Two trees are ill, 二本. ".repeat(6)), None),
        (StepKind::Prompt, "\nYou\nCut it out.".into(), None),
    ];
    let block = |(index, (kind, full_text, folded_text)): (u8, (_, String, Option<&str>))| Block {
        kind,
        ts: Some(index.into()),
        subagent: (kind == StepKind::ToolCall).then(|| "a1".into()),
        full_text: StyledText::from_ansi(&full_text),
        folded_text: folded_text.map(StyledText::from_ansi),
        is_open: false,
    };
    (0..).zip(steps).map(block).collect()
}

/// A browser on a fake archive of 100 conversations, in which any search finds three.
struct Harness {
    browser: Browser,
    area: Rect,
    /// Every effect other than a request.
    effects_log: Vec<String>,
}

impl Harness {
    fn new(width: u16, height: u16) -> Self {
        let directories = Environment {
            current_directory: "/srv".into(),
            home_directory: "/home".into(),
            ..Environment::default()
        };
        let browser = Browser::new("", Environment { has_color: true, ..directories });
        let mut harness = Self { browser, area: Rect::new(0, 0, width, height), effects_log: Vec::new() };
        harness.run_until_idle();
        harness
    }

    /// Presses `keys` without serving any request in between. `^r` is Ctrl-R.
    fn press_without_waiting(&mut self, keys: &str) -> &mut Self {
        let mut keys = keys.chars();
        while let Some(key) = keys.next() {
            let key = match key {
                '^' => KeyEvent::new(KeyCode::Char(keys.next().unwrap_or('u')), KeyModifiers::CONTROL),
                '\n' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                '↑' => KeyCode::Up.into(),
                '↓' => KeyCode::Down.into(),
                '⇟' => KeyCode::PageDown.into(),
                _ => KeyCode::Char(key).into(),
            };
            self.browser.handle_input(Event::Key(key));
        }
        self
    }

    /// Presses `keys`, then serves requests until the browser is idle.
    fn press(&mut self, keys: &str) -> &mut Self {
        self.press_without_waiting(keys).run_until_idle();
        self
    }

    /// Sends a mouse event of `kind` at screen row `row`.
    fn send_mouse_event(&mut self, kind: MouseEventKind, row: u16) -> &mut Self {
        self.browser.handle_input(Event::Mouse(MouseEvent {
            kind,
            column: 9,
            row,
            modifiers: KeyModifiers::NONE,
        }));
        self.press("")
    }

    /// Serves the browser's requests and logs its other effects until it is idle.
    fn run_until_idle(&mut self) {
        loop {
            self.browser.update(self.area);
            let effects = self.browser.take_effects();
            if effects.is_empty() && !self.browser.is_busy() {
                return;
            }
            for effect in effects {
                match effect {
                    Effect::Fetch(request) => self.browser.handle_response(serve_request(request)),
                    Effect::Exit(Some(selection)) => {
                        let suffix = selection.directory.map(|path| format!(" in {}", path.display()));
                        self.effects_log.push(format!(
                            "resume {}{}",
                            selection.target.id(),
                            suffix.unwrap_or_default()
                        ));
                    }
                    other => self.effects_log.push(format!("{other:?}")),
                }
            }
        }
    }

    fn render_buffer(&self) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(self.area.width, self.area.height)).unwrap();
        terminal.draw(|frame| view::draw(frame, &self.browser)).unwrap().buffer.clone()
    }

    /// Draws the browser and returns the screen as text.
    fn render_text(&self) -> String {
        let mut screen = String::new();
        for row in self.render_buffer().content.chunks(self.area.width.into()) {
            let mut line = String::new();
            for (column, cell) in row.iter().enumerate() {
                let is_covered = textwrap::core::display_width(&line) > column;
                line += if is_covered { "" } else { cell.symbol() };
            }
            screen.extend([line.trim_end(), "\n"]);
        }
        screen
    }

    /// Asserts that the screen equals the snapshot `name`.
    fn assert_snapshot(&mut self, name: &str) -> &mut Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/cli/tui/tests/{name}.txt"));
        if std::env::var_os("XA_BLESS").is_some() {
            std::fs::write(&path, self.render_text()).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == self.render_text(),
            "{name} is now\n{}",
            self.render_text()
        );
        self
    }

    /// Asserts that the cursor's row has the text `row`.
    #[track_caller]
    fn assert_cursor_row(&mut self, row: &str) -> &mut Self {
        let text = self.render_text();
        assert_eq!(text.lines().find_map(|line| line.strip_prefix('▌')).map(str::trim), Some(row), "{text}");
        self
    }
}

/// Returns the fake archive's response to `request`.
fn serve_request(request: Request) -> Response {
    match request {
        Request::List { text, input, rows } => {
            let count = if input.has_words() { 3 } else { 100 };
            let items = (0..rows.min(count)).map(|index| build_item(index, input.words.trim())).collect();
            let listing =
                Listing { items, requested_rows: rows, has_more: rows < count, ..Listing::default() };
            Response::List { text, listing }
        }
        Request::Preview { target, .. } => {
            let is_bad = target.id().ends_with('1');
            let build_message = |index: usize| PreviewMessage {
                is_prompt: index.is_multiple_of(2),
                text: StyledText::new(
                    &Vec::from_iter((1..=index).map(|row| format!("Row {row} of {index}."))).join("\n"),
                    PLAIN,
                ),
                follows_gap: false,
            };
            Response::Preview(Preview {
                target,
                summary: StyledText::new("exited · main", PLAIN),
                postmortem_variants: Vec::from_iter(is_bad.then(|| StyledText::from_ansi(POSTMORTEM))),
                messages: (2..10).map(build_message).collect(),
            })
        }
        Request::Steps { subscription, .. } | Request::Diff { subscription, .. } => {
            Response::Steps { subscription, blocks: build_blocks(), is_last: true }
        }
        Request::CheckResume { selection, .. } => {
            let is_in_home = selection.directory.as_ref().is_some_and(|path| path.starts_with("/home"));
            let refusal = match selection.target.id() {
                "0" => Some(Refusal { reason: "it is running".into(), needs_directory: false }),
                "2" if !is_in_home => {
                    Some(Refusal { reason: "no such directory".into(), needs_directory: true })
                }
                _ => None,
            };
            Response::ResumeChecked { refusal, selection }
        }
    }
}

#[test]
fn missing_directory_is_asked_for_until_it_is_valid_or_cancelled() {
    let mut harness = Harness::new(80, 24);
    assert!(harness.press("↓↓^r").render_text().contains("no such directory\n Resume in: /srv\n"));
    assert!(harness.press("/x?\n").render_text().contains(" Resume in: /srv/x?\n"));
    assert!(!harness.press("\x1b").render_text().contains("Resume in"));
    harness.press("^r").press("^u~/orchard\n");
    assert_eq!(harness.effects_log, ["resume 2 in /home/orchard"]);
}

#[test]
fn control_keys_and_mouse_move_selection_and_scroll() {
    let mut harness = Harness::new(80, 24);
    let (down, click) = (MouseEventKind::ScrollDown, MouseEventKind::Down(MouseButton::Left));
    assert_eq!(harness.press("^j^j^j^k").browser.picker.selected_index, 2);
    assert_eq!(harness.send_mouse_event(down, 3).browser.picker.selected_index, 3);
    assert_eq!(harness.send_mouse_event(click, 2).browser.picker.selected_index, 0);
    assert!(!harness.render_text().contains("Row 7 of 9"));
    assert!(harness.send_mouse_event(down, 20).render_text().contains("Row 7 of 9"));
    harness.press("\n").send_mouse_event(down, 9).assert_cursor_row("▸  > Task inspect");
}

#[test]
fn count_applies_only_to_its_search_text() {
    let mut harness = Harness::new(80, 24);
    harness.browser.handle_response(Response::Count { text: String::new(), count: RowCount::Exact(100) });
    assert!(harness.press("↓↓").render_text().contains(" 3 of 100 "));
    assert!(harness.press("failed").render_text().contains(" 1 of … "));
}

#[test]
fn project_filter_toggles_without_changing_words() {
    let mut harness = Harness::new(80, 24);
    assert_eq!(harness.press("a.b^t c").browser.picker.input.value(), ". a.b c");
    assert_eq!(harness.press("^t").browser.picker.input.value(), "a.b c");
}

#[test]
fn list_updates_as_search_text_changes() {
    let mut harness = Harness::new(80, 24);
    harness
        .assert_snapshot("latest")
        .press("canker reson=x state=ded↓")
        .assert_snapshot("found")
        .press("?")
        .assert_snapshot("keys");
    Harness::new(140, 10).press("canker").assert_snapshot("wide");
}

#[test]
fn viewer_opens_at_best_hit_and_unfolds_it() {
    let mut harness = Harness::new(80, 24);
    harness
        .press("canker\n")
        .assert_snapshot("passage")
        .press("\n")
        .assert_snapshot("folded")
        .press("Gt")
        .assert_snapshot("messages");
}

#[test]
fn the_cursor_moves_by_rows_across_steps_and_wrapped_lines() {
    let mut harness = Harness::new(80, 24);
    harness
        .press("\n")
        .press("↓↓")
        .assert_cursor_row("Look for canker.")
        .press("jjj")
        .assert_cursor_row("… 39 more");
    let wrapped = "Two trees are ill, 二本. ".repeat(3);
    harness
        .press("⇟")
        .assert_cursor_row("Cut it out.")
        .press("↑↑↑")
        .assert_cursor_row(wrapped.trim())
        .press("kk")
        .assert_cursor_row("Claude");
    harness
        .press("g\t\to")
        .assert_cursor_row("▾    row 1 ok")
        .press(" ")
        .assert_cursor_row("row 20 ok")
        .press("o")
        .assert_cursor_row("▸    row 1 ok");
}

#[test]
fn find_searches_folded_text_and_wraps_around() {
    let mut harness = Harness::new(80, 24);
    harness.press("\n").press("/CANKER\n").assert_cursor_row("Look for canker.");
    harness.press("n").assert_cursor_row("row 15 canker").press("n").assert_cursor_row("row 30 canker");
    harness.press("n").assert_cursor_row("Look for canker.").press("N").assert_cursor_row("row 30 canker");
    harness.press("/cut").assert_cursor_row("Cut it out.").press("\x1b").assert_cursor_row("row 30 canker");
    assert!(harness.press("/medlar").render_text().contains("not found"));
}

#[test]
fn subagent_opens_and_closes() {
    let mut harness = Harness::new(80, 24);
    assert!(harness.press("\n").press("\ts").render_text().contains("subagent a1"));
    harness
        .press("q")
        .assert_cursor_row("▸  > Task inspect")
        .press("]")
        .assert_cursor_row("You")
        .press("q\x1b");
    assert_eq!(harness.effects_log, ["Exit(None)"]);
}

#[test]
fn keys_pressed_during_search_apply_to_its_results() {
    let mut harness = Harness::new(80, 24);
    harness.press("pear↓^y^r");
    assert_eq!(harness.effects_log, ["Copy(\"pear1\")", "resume pear1"]);
}

#[test]
fn refused_or_cancelled_resume_keeps_browser_open() {
    let mut harness = Harness::new(80, 24);
    assert!(harness.press("^r").render_text().ends_with("Cannot resume: it is running\n"));
    harness.press("↓^r\x1b");
    assert!(harness.effects_log.is_empty());
}

#[test]
fn scrolling_reaches_the_oldest_conversation() {
    let mut harness = Harness::new(80, 24);
    for _ in 0..20 {
        harness.press("⇟");
    }
    assert!(harness.render_text().contains(" 100 of 100 "), "{}", harness.render_text());
}

#[test]
fn pasted_newline_does_not_open_a_row() {
    let mut harness = Harness::new(80, 24);
    harness.browser.handle_input(Event::Paste("why?\n\x1b[2J".into()));
    assert!(harness.press("").render_text().starts_with(" > why? \u{fffd}[2J\n"));
}

#[test]
fn disabled_color_leaves_every_cell_uncolored() {
    let mut harness = Harness::new(80, 24);
    let has_color = |harness: &Harness| {
        harness.render_buffer().content.iter().any(|cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset))
    };
    assert!(has_color(harness.press("canker")));
    harness.browser.environment.has_color = false;
    assert!(!has_color(&harness));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_key_sequence_renders_at_any_size(
        turns in prop::collection::vec(("[\n\t\x1b↑↓⇟/?nNotsdgGbq!^\\[\\] 梨e=\"]{0,4}", 0..150_u16, 0..12_u16), 1..20),
    ) {
        let mut harness = Harness::new(80, 24);
        for (keys, width, height) in turns {
            harness.area = Rect::new(0, 0, width, height);
            prop_assert!(harness.press(&keys).render_buffer().content.iter().all(|cell| !cell.symbol().contains(char::is_control)));
        }
    }
}
