//! The time range of a conversation that one run wrote.

/// The time range in which one run wrote. A resumed transcript has other runs before and after it.
#[derive(Clone, Copy, Debug)]
pub struct RunWindow {
    pub from: f64,
    /// When the next known run began.
    pub until: f64,
    /// The latest time at which an interactive run can have ended. It does not limit a headless run, which
    /// has no terminal output.
    pub interactive_until: f64,
    pub overlap: Option<RunOverlap>,
}

/// A period in which other runs wrote to the same transcript.
#[derive(Clone, Copy, Debug)]
pub struct RunOverlap {
    /// The start and end of that period.
    pub from: f64,
    pub until: f64,
    pub last_prompt: LastPromptHint,
}

/// The evidence that distinguishes a run's last prompt from those of concurrent runs.
#[derive(Clone, Copy, Debug)]
pub enum LastPromptHint {
    TypedAt(f64),
    /// The first prompt of a headless run after this time.
    HeadlessAfter(f64),
    /// The run recorded the id of its last entry when it shut down, at `ended`. Another run had shut down at
    /// `other_ended`.
    NamedAtShutdown {
        ended: f64,
        other_ended: Option<f64>,
    },
    NeverTyped,
    Unknown,
}

impl RunWindow {
    pub const ALL: Self =
        Self { from: f64::MIN, until: f64::MAX, interactive_until: f64::MAX, overlap: None };

    /// Extends the window to `ts`, for a session whose daemon kept running without its terminal.
    pub fn extend_until(self, ts: f64) -> Self {
        Self { until: self.until.max(ts), interactive_until: f64::MAX, ..self }
    }

    /// Returns the end of the window for an interactive run.
    pub fn get_interactive_end(&self) -> f64 {
        self.until.min(self.interactive_until)
    }
}
