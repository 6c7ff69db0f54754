//! Renders a conversation's steps as blocks, and streams them to the browser.

use std::sync::Weak;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use crate::analysis::steps::Step;
use crate::cli::tui::markdown::{is_markdown, render_markdown};
use crate::cli::tui::styled::PLAIN;
use crate::error::ArchiveError;
use crate::output::conversation::{write_missing_transcript_notice, write_step};
use crate::views::conversation::Conversation;

use super::{Block, ERROR, Message, Response, StyledText, capture_output};

/// How often blocks are sent while a long conversation is being read.
const BATCH_INTERVAL: Duration = Duration::from_millis(40);
/// The hint that `show` prints under folded text. The browser removes it, since a key unfolds the text.
const FOLD_HINT: &str = " (--full shows all)";

/// Sends the steps of `conversation`, or of its `subagent`, to `messages` in batches. Stops early once the
/// viewer that owns `subscription` is closed.
pub fn stream_steps(
    conversation: &Conversation,
    subagent: Option<&str>,
    subscription: &Weak<()>,
    messages: &Sender<Message>,
) {
    let send = |blocks, is_last| {
        let _ = messages.send(Message::Response(Response::Steps {
            subscription: subscription.clone(),
            blocks,
            is_last,
        }));
    };
    let mut blocks = Vec::new();
    let mut last_sent = Instant::now();
    if subagent.is_none() && conversation.transcript.is_none() {
        let full_text =
            StyledText::from_ansi(&capture_output(|out| write_missing_transcript_notice(out, conversation)));
        blocks.push(Block { full_text, ..Block::default() });
    }
    let mut read = || {
        for step in conversation.steps(subagent)?.take_while(|_| subscription.strong_count() > 0) {
            if let Some(block) = render_block(step?, conversation) {
                blocks.push(block);
            }
            if last_sent.elapsed() > BATCH_INTERVAL {
                send(std::mem::take(&mut blocks), false);
                last_sent = Instant::now();
            }
        }
        Ok::<_, ArchiveError>(())
    };
    if let Err(error) = read() {
        blocks.push(build_error_block(&error.to_string()));
    }
    send(blocks, true);
}

pub fn build_error_block(message: &str) -> Block {
    Block { full_text: StyledText::new(message, ERROR), ..Block::default() }
}

/// Renders `step` in its full and folded forms. Returns `None` if it prints nothing.
fn render_block(step: Step, conversation: &Conversation) -> Option<Block> {
    if let Some(markdown) = step.part.get_text()
        && is_markdown(step.kind, markdown)
    {
        // `show` prints a blank line and the speaker's line, then the Markdown's source.
        let printed = capture_output(|out| write_step(out, &step, conversation, true));
        let mut full_text = StyledText::from_ansi(&String::from_iter(printed.split_inclusive('\n').take(2)));
        full_text.push("\n", PLAIN);
        full_text.append(&render_markdown(markdown));
        return Some(Block { kind: step.kind, ts: step.ts, full_text, ..Block::default() });
    }
    let [folded_text, full_text] =
        [false, true].map(|in_full| capture_output(|out| write_step(out, &step, conversation, in_full)));
    (!full_text.trim().is_empty()).then(|| Block {
        kind: step.kind,
        ts: step.ts,
        subagent: step.subagent,
        folded_text: (folded_text != full_text)
            .then(|| StyledText::from_ansi(&folded_text.replace(FOLD_HINT, ""))),
        full_text: StyledText::from_ansi(&full_text),
        is_open: false,
    })
}
