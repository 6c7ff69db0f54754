//! The per-passage metadata that ranking needs, compact enough for a search to load all of it.

use std::ops::Range;

use strum::VariantArray;

use super::passage::TextKind;
use super::postings::Posting;

/// A shorter prompt, such as "commit and push", is not a template however often it is typed.
const MIN_TEMPLATE_WORDS: u32 = 12;
/// A text is a template once this many conversations have it. Fewer are usually forks or retries.
const MIN_TEMPLATE_CONVERSATIONS: usize = 5;

/// A passage's kind, flag and word count, in two bytes. The flag marks tool output as that of a failed call,
/// and message text as a template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PassageInfo([u8; 2]);

impl PassageInfo {
    /// Marks a duplicate passage, or a passage number that is not in use.
    const ABSENT: Self = Self([u8::MAX; 2]);
    const FLAG: u8 = 1 << 3;
    const WORD_COUNT_SHIFT: u32 = 4;

    pub fn new(kind: TextKind, word_count: usize, is_failure: bool) -> Self {
        let word_count = word_count.min(usize::from(u16::MAX >> Self::WORD_COUNT_SHIFT)) as u16;
        let flag = if is_failure && kind == TextKind::ToolOutput { Self::FLAG } else { 0 };
        Self((word_count << Self::WORD_COUNT_SHIFT | u16::from(flag | kind as u8)).to_le_bytes())
    }

    /// Returns the passage's kind, or `None` if the passage is absent.
    #[inline]
    pub fn kind(self) -> Option<TextKind> {
        TextKind::VARIANTS.get(usize::from(self.0[0] % Self::FLAG)).copied()
    }

    /// Whether the passage is the output of a failed tool call.
    pub fn is_failure(self) -> bool {
        self.0[0] & Self::FLAG != 0 && self.kind() == Some(TextKind::ToolOutput)
    }

    /// Whether the passage is message text that many conversations have.
    #[inline]
    pub fn is_template(self) -> bool {
        self.0[0] & Self::FLAG != 0 && self.is_message()
    }

    #[inline]
    pub fn is_message(self) -> bool {
        self.kind().is_some_and(TextKind::is_message)
    }

    pub fn word_count(self) -> u32 {
        u32::from(u16::from_le_bytes(self.0) >> Self::WORD_COUNT_SHIFT)
    }

    /// Returns the word count if the passage is message text, and 0 if it is tool input or output.
    pub fn message_word_count(self) -> u32 {
        if self.is_message() { self.word_count() } else { 0 }
    }

    fn may_be_template(self) -> bool {
        matches!(self.kind(), Some(TextKind::Prompt | TextKind::Note))
            && self.word_count() >= MIN_TEMPLATE_WORDS
    }
}

/// The word count of message text, and the Unix times of the first and last message (0 if unknown).
#[derive(Clone, Copy, Debug, Default)]
pub struct MessageStats {
    pub word_count: u32,
    pub first_time: u32,
    pub last_time: u32,
}

impl MessageStats {
    /// Adds the word count of `other`, and extends the time range to include it.
    fn merge(&mut self, other: Self) {
        self.word_count = self.word_count.saturating_add(other.word_count);
        self.first_time = if self.first_time == 0 || other.first_time == 0 {
            self.first_time.max(other.first_time)
        } else {
            self.first_time.min(other.first_time)
        };
        self.last_time = self.last_time.max(other.last_time);
    }
}

/// The conversation and file that passages came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    pub conversation: u32,
    /// A hash of the conversation's ID and the file's name. It breaks ties in ranking. Row numbers cannot,
    /// because they differ between an incrementally built index and a rebuilt one.
    pub key: u32,
}

/// A run of consecutive passages with the same origin.
#[derive(Clone, Copy, Debug)]
pub struct PassageRun {
    pub start: u32,
    pub end: u32,
    pub origin: Origin,
    message_stats: MessageStats,
}

impl PassageRun {
    const BYTES: usize = 7 * 4;

    pub fn passage_range(&self) -> Range<u32> {
        self.start..self.end
    }

    /// Serializes the run as seven little-endian `u32` values.
    fn to_bytes(self) -> impl Iterator<Item = u8> {
        let Self { start, end, origin, message_stats } = self;
        [
            start,
            end,
            origin.conversation,
            origin.key,
            message_stats.word_count,
            message_stats.first_time,
            message_stats.last_time,
        ]
        .into_iter()
        .flat_map(u32::to_le_bytes)
    }

    fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let [start, end, conversation, key, word_count, first_time, last_time] =
            std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        Self {
            start,
            end,
            origin: Origin { conversation, key },
            message_stats: MessageStats { word_count, first_time, last_time },
        }
    }
}

/// The kind, word count and origin of every passage from number `first_passage` on.
#[derive(Debug, Default)]
pub struct Catalog {
    first_passage: u32,
    passage_infos: Vec<PassageInfo>,
    pub runs: Vec<PassageRun>,
    /// The number and text hash of each passage that may be a template, in passage order.
    text_hashes: Vec<[u32; 2]>,
}

impl Catalog {
    pub fn passage_range(&self) -> Range<u32> {
        self.first_passage..self.first_passage + self.passage_infos.len() as u32
    }

    /// Returns the kind and word count of `passage`, which are absent if it is not in the catalog.
    #[inline]
    pub fn get_passage_info(&self, passage: u32) -> PassageInfo {
        self.passage_infos
            .get(passage.wrapping_sub(self.first_passage) as usize)
            .copied()
            .unwrap_or(PassageInfo::ABSENT)
    }

    /// Adds `passage`, whose number must be higher than that of every passage already added.
    pub fn push(&mut self, passage: u32, info: PassageInfo, origin: Origin, ts: Option<f64>, text_hash: u32) {
        self.pad_to(passage);
        if info.may_be_template() {
            self.text_hashes.push([passage, text_hash]);
        }
        self.passage_infos.push(info);
        let time = ts.filter(|_| info.message_word_count() > 0).map_or(0, |ts| ts as u32);
        let message_stats =
            MessageStats { word_count: info.message_word_count(), first_time: time, last_time: time };
        match self.runs.last_mut().filter(|last| last.origin == origin) {
            Some(last) => {
                last.end = passage + 1;
                last.message_stats.merge(message_stats);
            }
            None => self.runs.push(PassageRun { start: passage, end: passage + 1, origin, message_stats }),
        }
    }

    /// Marks every unused number below `passage` as absent, so that `passage` is the next entry.
    fn pad_to(&mut self, passage: u32) {
        if self.passage_infos.is_empty() {
            self.first_passage = passage;
        }
        self.passage_infos.resize(passage.saturating_sub(self.first_passage) as usize, PassageInfo::ABSENT);
    }

    /// Serializes the passage infos, the runs and the text hashes as three blobs.
    pub fn to_bytes(&self) -> [Vec<u8>; 3] {
        [
            self.passage_infos.iter().flat_map(|info| info.0).collect(),
            self.runs.iter().flat_map(|run| run.to_bytes()).collect(),
            self.text_hashes.iter().flatten().flat_map(|number| number.to_le_bytes()).collect(),
        ]
    }

    /// Appends a serialized catalog whose passages start at `first_passage`. Returns `None` if it is corrupt
    /// or overlaps this one.
    pub fn append(
        &mut self,
        first_passage: u32,
        [info_bytes, run_bytes, hash_bytes]: [&[u8]; 3],
    ) -> Option<()> {
        let end = first_passage.checked_add(u32::try_from(info_bytes.len() / 2).ok()?)?;
        if first_passage < self.passage_range().end {
            return None;
        }
        self.pad_to(first_passage);
        self.passage_infos.extend(info_bytes.as_chunks().0.iter().map(|bytes| PassageInfo(*bytes)));
        let pairs: &[[[u8; 4]; 2]] = hash_bytes.as_chunks().0.as_chunks().0;
        self.text_hashes.extend(pairs.iter().map(|pair| pair.map(u32::from_le_bytes)));
        let mut previous_end = first_passage;
        for run in run_bytes.as_chunks().0.iter().map(PassageRun::from_bytes) {
            if ![previous_end, run.start, run.end].is_sorted() {
                return None;
            }
            previous_end = run.end;
            self.runs.push(run);
        }
        (previous_end == end).then_some(())
    }

    /// Marks `passages`, which must be sorted, as absent. Used for duplicates of other passages.
    pub fn remove(&mut self, passages: &[u32]) {
        let mut runs = self.runs.iter_mut().peekable();
        for &passage in passages {
            while runs.next_if(|run| run.end <= passage).is_some() {}
            if let Some(run) = runs.peek_mut().filter(|run| run.start <= passage) {
                let info = std::mem::replace(
                    &mut self.passage_infos[(passage - self.first_passage) as usize],
                    PassageInfo::ABSENT,
                );
                run.message_stats.word_count =
                    run.message_stats.word_count.saturating_sub(info.message_word_count());
            }
        }
    }

    /// Flags the prompts and notes whose text is in at least [`MIN_TEMPLATE_CONVERSATIONS`] conversations.
    pub fn flag_templates(&mut self) {
        let mut runs = self.runs.iter().peekable();
        let mut occurrences = Vec::with_capacity(self.text_hashes.len());
        for &[passage, hash] in &self.text_hashes {
            while runs.next_if(|run| run.end <= passage).is_some() {}
            if let Some(run) = runs.peek().filter(|_| self.get_passage_info(passage).may_be_template()) {
                occurrences
                    .push((u64::from(hash) << u32::BITS | u64::from(run.origin.conversation), passage));
            }
        }
        occurrences.sort_unstable_by_key(|(key, _)| *key);
        for same_text in occurrences.chunk_by(|a, b| a.0 >> u32::BITS == b.0 >> u32::BITS) {
            if same_text.chunk_by(|a, b| a.0 == b.0).count() >= MIN_TEMPLATE_CONVERSATIONS {
                for (_, passage) in same_text {
                    self.passage_infos[(passage - self.first_passage) as usize].0[0] |= PassageInfo::FLAG;
                }
            }
        }
    }

    /// Counts the passages that are message text.
    pub fn count_messages(&self) -> usize {
        self.passage_infos.iter().filter(|info| info.is_message()).count()
    }

    /// Counts the passages that are not absent.
    pub fn count_passages(&self) -> usize {
        self.passage_infos.iter().filter(|info| **info != PassageInfo::ABSENT).count()
    }

    /// Returns each conversation's message statistics, indexed by row number; `None` if it has no passages.
    pub fn sum_message_stats(&self) -> Vec<Option<MessageStats>> {
        let last = self.runs.iter().map(|run| run.origin.conversation as usize).max();
        let mut totals = vec![None::<MessageStats>; last.map_or(0, |last| last + 1)];
        for run in &self.runs {
            totals[run.origin.conversation as usize].get_or_insert_default().merge(run.message_stats);
        }
        totals
    }

    /// Splits the sorted `postings` into groups by run, and yields each with its conversation's row number.
    pub fn group_by_conversation<'a>(
        &'a self,
        mut postings: &'a [Posting],
    ) -> impl Iterator<Item = (usize, &'a [Posting])> {
        let mut runs = self.runs.iter();
        std::iter::from_fn(move || {
            let next_passage = postings.first()?.passage;
            let run = runs.find(|run| run.end > next_passage)?;
            let count = postings.iter().take_while(|posting| posting.passage < run.end).count();
            Some((run.origin.conversation as usize, postings.split_off(..count)?))
        })
    }
}
