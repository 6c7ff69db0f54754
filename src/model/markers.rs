//! Transcript metadata that shows how a session ended.
//!
//! Only the last lines of a transcript are parsed for these, which keeps the cost out of an ingest.

use super::entry::Entry;

/// An entry with the end-of-session metadata of its line.
#[derive(Clone, Debug, Default)]
pub struct MarkedEntry {
    pub entry: Entry,
    /// Written by a background run, which has no user at its terminal.
    pub in_background: bool,
    pub marker: Option<Marker>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Marker {
    /// The run's spending limit, in dollars.
    Budget(f64),
    /// A `Stop` hook blocked the end of the turn.
    StopBlocked,
    /// The model's reply was empty, and the request was repeated.
    EmptyReply,
    /// The `Stop` hooks allowed the turn to end.
    StopAllowed,
    /// A hook stopped the turn, or blocked its prompt.
    StoppedByHook,
    /// The usage limit that the entry's API error reports resets at this time.
    LimitResetsAt(f64),
    /// The entry's tool call was denied permission.
    Denied,
    /// The user was asked for permission. The request has this id.
    PermissionRequested(String),
    PermissionAnswered(String),
    /// A shell with this id was left running in the background.
    TaskStarted(String),
    TaskEnded(String),
    /// A background shell or subagent failed.
    TaskFailed {
        id: String,
        summary: String,
    },
    /// The `uuid` of the last entry of the process that wrote this line.
    Leaf(String),
}

/// The last start or end of a turn, for an agent that records both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TurnBoundary {
    pub kind: BoundaryKind,
    pub headless: bool,
    /// Whether the writer holds a lock while it has the conversation open.
    pub takes_lock: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BoundaryKind {
    Started,
    /// The turn has no end record, but its last step is marked as the final answer.
    Answered,
    Finished,
    Failed,
    Aborted,
    /// The turn was aborted because it had spent its budget.
    OverBudget,
    /// The turn ended with no reply, in a version that records no errors.
    NoReply,
}
