//! Corrects a last turn by its start and end markers, which override what its last entries suggest.

use super::last_turn::LastTurn;
use crate::model::markers::{BoundaryKind, TurnBoundary};
use crate::model::verdict::Cause;
use crate::model::verdict::LastState::*;
use crate::model::window::RunWindow;
use crate::platform::random_access::RandomAccessReader;

impl LastTurn {
    /// Corrects the state by the last turn boundary in `window`, within the last `max_bytes` of the transcript
    /// `file`.
    pub fn apply_last_boundary(
        mut self,
        file: &RandomAccessReader,
        window: RunWindow,
        max_bytes: u64,
    ) -> Self {
        let boundary = self.agent.parser().find_last_turn_boundary(
            file,
            window.from..window.get_interactive_end(),
            max_bytes,
        );
        let Some(TurnBoundary { kind: edge, headless, .. }) = boundary else { return self };
        self.boundary = boundary;
        self.headless = headless;
        match (edge, self.state) {
            // Only the end marker distinguishes a final reply from an intermediate one.
            (BoundaryKind::Started, Some(ToolFailed)) if !self.replied => {}
            (BoundaryKind::Started, None | Some(Idle | ToolFailed | Interrupted)) => {
                self.state = Some(Replying);
                self.replied = false;
                self.cause = None;
            }
            // A command that an interrupt aborts is written after the interrupt, as if it had been killed.
            (BoundaryKind::Aborted, _) => {
                self.state = Some(Interrupted);
                self.cause = None;
            }
            (BoundaryKind::OverBudget, _) => {
                self.state = Some(Interrupted);
                self.cause = Some(Cause::Budget);
            }
            (BoundaryKind::Finished | BoundaryKind::Answered, Some(ToolFailed)) => self.replied = true,
            (BoundaryKind::Finished | BoundaryKind::Answered, _) if self.cause != Some(Cause::NoAnswer) => {
                self.state = Some(Idle);
                self.cause = None;
                self.api_error = None;
            }
            (BoundaryKind::NoReply, state) if state != Some(ApiError) => {
                self.state = Some(Replying);
                self.cause = Some(Cause::NoAnswer);
            }
            _ => {}
        }
        self
    }

    /// Whether the last turn boundary in the transcript is of the kind `edge`.
    pub fn has_last_boundary(&self, edge: BoundaryKind) -> bool {
        self.boundary.is_some_and(|boundary| boundary.kind == edge)
    }

    /// Whether the turn has no end marker and its writer takes a lock, which then shows whether it is still
    /// running.
    pub fn is_open_turn_with_lock(&self) -> bool {
        self.has_last_boundary(BoundaryKind::Started)
            && self.boundary.is_some_and(|boundary| boundary.takes_lock)
    }
}
