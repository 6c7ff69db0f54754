//! A conversation's steps, linked to its subagents and to the conversations before and after it.

use std::borrow::Cow;
use std::collections::HashSet;

use super::conversation::{Conversation, Entries, Subagent};
use crate::analysis::outline::Outline;
use crate::analysis::steps::{Step, StepBuilder, StepKind};
use crate::error::Result;
use crate::index::conversations::PLAN_HANDOVER_SECONDS;
use crate::model::entry::{Entry, Part};

/// The longest time between a subagent writing a compaction summary and the transcript recording it.
const MAX_COMPACTION_DELAY_SECONDS: f64 = 60.0;

/// A transcript whose entries take more memory than this is parsed twice: for its outline, and for its steps.
const MAX_CACHED_BYTES: usize = 16 << 20;

/// Takes from `entries` as many as fit in `MAX_CACHED_BYTES`. Returns them, and whether that was all.
fn take_first_entries(entries: &mut impl Iterator<Item = Result<Entry>>) -> (Vec<Result<Entry>>, bool) {
    let (mut taken, mut bytes) = (Vec::new(), 0);
    for entry in entries {
        bytes += entry.as_ref().map_or(0, Entry::estimate_memory);
        taken.push(entry);
        if bytes > MAX_CACHED_BYTES {
            return (taken, false);
        }
    }
    (taken, true)
}

impl Conversation {
    /// The numbered steps of the conversation, or of one of its subagents.
    pub fn steps(&self, subagent: Option<&str>) -> Result<impl Iterator<Item = Result<Step>> + use<'_>> {
        let mut unread = self.read_entries(subagent)?.map(|logged| logged.map(|logged| logged.entry));
        let (first_entries, is_whole) = take_first_entries(&mut unread);
        let entries =
            first_entries.iter().flatten().map(Cow::Borrowed).chain(unread.flatten().map(Cow::Owned));
        // Only the subagents' files that these entries repeat, since there may be thousands.
        let mut side_files = HashSet::new();
        let outline = Outline::from_entries(entries.inspect(|entry| {
            for part in &entry.parts {
                if let Part::CopyOf { file, .. } = part {
                    side_files.extend(self.subagent_lookup.file_names.get(file).cloned());
                }
            }
        }));
        let mut synthetic_steps =
            if subagent.is_none() { self.build_synthetic_steps(&outline) } else { Vec::new() };
        let to_successors =
            self.successors.iter().map(|(start_ts, id)| (*start_ts, format!("in conversation {id}")));
        let in_place =
            outline.plan_acceptance_times.iter().map(|start_ts| (*start_ts, "with a clear context".into()));
        let handovers: Vec<_> = to_successors.chain(in_place).collect();
        let mut stepper = StepBuilder::new(outline, side_files);
        let mut is_first = true;
        let entries: Box<dyn Iterator<Item = Result<Entry>> + Send> = if is_whole {
            Box::new(first_entries.into_iter())
        } else {
            Box::new(self.read_entries(subagent)?.map(|logged| Ok(logged?.entry)))
        };
        let steps = entries.map(Some).chain([None]).flat_map(move |entry| match entry {
            Some(Ok(entry)) => {
                let due_count = synthetic_steps.partition_point(|step| step.ts <= entry.ts);
                let mut entry_steps = stepper.build_steps(entry);
                // A conversation that begins from a plan begins with the interrupt that closed the one before.
                entry_steps.retain(|step| !std::mem::take(&mut is_first) || step.kind != StepKind::Interrupt);
                let entry_steps = entry_steps.into_iter().filter_map(|step| self.link_step(step, &handovers));
                synthetic_steps.drain(..due_count).chain(entry_steps).map(Ok).collect()
            }
            Some(Err(error)) => vec![Err(error)],
            None => synthetic_steps.drain(..).map(Ok).collect(),
        });
        let steps = move_compactions_after_commands(steps);
        Ok(steps.enumerate().map(|(number, step)| step.map(|step| Step { number, ..step })))
    }

    /// Returns `step` with its output preview replaced by the full spilled output.
    pub fn expand_output(&self, mut step: Step) -> Step {
        if let Part::ToolResult(result) = &mut step.part {
            result.text = self.read_full_output(result).into_owned();
        }
        step
    }

    /// The subagents that were given a task. Excludes those that wrote a compaction summary, which is a step.
    pub fn task_subagents(&self) -> impl Iterator<Item = &Subagent> {
        self.subagents.iter().filter(|agent| !self.agent.parser().is_compaction_subagent(&agent.id))
    }

    /// Streams the entries of all versions of `subagent`, or with `None` those of the conversation.
    pub fn read_entries(&self, subagent: Option<&str>) -> Result<Entries> {
        match subagent {
            Some(id) => self.subagent_entries(id),
            None => self.all_entries(),
        }
    }

    /// Builds the steps that the transcript lacks, sorted by time: a note that names the preceding
    /// conversation, and the compactions that only a subagent's file has.
    fn build_synthetic_steps(&self, outline: &Outline) -> Vec<Step> {
        let read_summary = |agent: &Subagent| {
            let entries = self.subagent_entries(&agent.id).ok()?.flatten().map(|logged| logged.entry);
            let parts = entries.flat_map(|entry| entry.parts.into_iter().map(move |part| (entry.ts, part)));
            let (ts, reply) = parts.filter(|(_, part)| matches!(part, Part::Reply { .. })).last()?;
            let is_near = |compaction_ts: &f64| {
                ts.is_some_and(|ts| (compaction_ts - ts).abs() < MAX_COMPACTION_DELAY_SECONDS)
            };
            let compaction = self.agent.parser().parse_compaction(reply.get_text()?);
            if outline.compaction_times.iter().any(is_near) {
                return None;
            }
            Some(Step::new_synthetic(ts, compaction))
        };
        let compaction_subagents =
            self.subagents.iter().filter(|agent| self.agent.parser().is_compaction_subagent(&agent.id));
        let origin_notes = [
            self.predecessor_id.as_ref().map(|id| format!("Continues conversation {id}.")),
            self.find_import_source().map(|id| format!("Imported from conversation {id}.")),
        ];
        let mut steps: Vec<_> = compaction_subagents
            .filter_map(read_summary)
            .chain(origin_notes.into_iter().flatten().map(|text| Step::new_synthetic(None, Part::Note(text))))
            .collect();
        steps.sort_by(|a, b| a.ts.unwrap_or(0.0).total_cmp(&b.ts.unwrap_or(0.0)));
        steps
    }

    /// Links a tool call to its subagent. Also corrects a plan that was accepted with a clear context, which
    /// is recorded as a refusal and an interrupt: rewrites the refusal, and returns `None` for the interrupt.
    fn link_step(&self, mut step: Step, handovers: &[(f64, String)]) -> Option<Step> {
        let is_simultaneous =
            |start_ts: f64| step.ts.is_some_and(|ts| (start_ts - ts).abs() <= PLAN_HANDOVER_SECONDS);
        let handover = handovers.iter().find(|(start_ts, _)| is_simultaneous(*start_ts));
        match (&mut step.part, handover) {
            (Part::Interrupt, Some(_)) => return None,
            (Part::ToolResult(result), Some((_, destination)))
                if step.kind == StepKind::Answer && result.is_refusal() =>
            {
                result.text = format!("Approved, and continued {destination}.");
                result.is_error = false;
            }
            (Part::ToolCall(call), _) => {
                step.subagent = self.find_subagent_of_call(&call.id).map(|agent| agent.id.clone());
            }
            _ => {}
        }
        Some(step)
    }
}

/// Puts each compaction after the `/compact` command that caused it, which is recorded once the compaction ends.
fn move_compactions_after_commands(
    steps: impl Iterator<Item = Result<Step>>,
) -> impl Iterator<Item = Result<Step>> {
    let mut steps = steps.peekable();
    let mut deferred = None;
    std::iter::from_fn(move || {
        if deferred.is_some() {
            return deferred.take();
        }
        let step = steps.next()?;
        if let Ok(Step { kind: StepKind::Compaction, ts: end_time, .. }) = &step
            && let Some(command) = steps.next_if(|next| {
                matches!(next, Ok(Step { part: Part::Command(text), ts, .. }) if text.starts_with("/compact") && ts <= end_time)
            })
        {
            deferred = Some(step);
            return Some(command);
        }
        Some(step)
    })
}
