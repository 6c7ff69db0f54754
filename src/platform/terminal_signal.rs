//! Determines whether a signal came from a pane's terminal.
//!
//! Linux reports no sender for such signals. macOS reports the process that holds the master side of the
//! terminal, which is the tmux server, and `tcgetattr` still succeeds there after a hangup.

/// The PID of the process that holds the master side of a terminal.
#[derive(Clone, Copy)]
pub struct TerminalOwner(pub i32);

impl TerminalOwner {
    /// The owner of a terminal that this process did not get from tmux. It matches no sender.
    pub const UNKNOWN: Self = Self(-1);

    /// Whether a SIGINT or SIGQUIT from PID `sender` came from the keyboard, in which case the whole process
    /// group has received it.
    pub fn is_from_keyboard(self, sender: i32) -> bool {
        sender == 0 || sender == self.0
    }

    /// Whether the terminal has hung up. `is_responsive` is whether `tcgetattr` succeeds, and
    /// `hangup_senders` are the PIDs that sent SIGHUP.
    pub fn has_hung_up(self, is_responsive: bool, hangup_senders: &[i32]) -> bool {
        !is_responsive || hangup_senders.contains(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::TerminalOwner;

    const TMUX: i32 = 400;
    const KILL: i32 = 977;

    #[test]
    fn keyboard_signal_differs_from_kill_on_both_systems() {
        let (on_linux, on_macos) = (0, TMUX);
        let by_key = [on_linux, on_macos, KILL].map(|sender| TerminalOwner(TMUX).is_from_keyboard(sender));
        assert_eq!(by_key, [true, true, false]);
    }

    #[test]
    fn hangup_differs_from_kill_on_both_systems() {
        let owner = TerminalOwner(TMUX);
        assert!(owner.has_hung_up(false, &[0]), "Linux");
        assert!(owner.has_hung_up(true, &[TMUX]), "macOS");
        assert!(!owner.has_hung_up(true, &[KILL]));
        assert!(!owner.has_hung_up(true, &[0]), "Linux names no sender in another pid namespace");
        assert!(!owner.has_hung_up(true, &[]));
    }
}
