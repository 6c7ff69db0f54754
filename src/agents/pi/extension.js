export default function (pi) {
  let lastHook = Promise.resolve();

  // Hooks run in order. pi waits for one only if `isAwaited`.
  function forwardEvent(piEventName, eventName, isAwaited) {
    pi.on(piEventName, (event, context) => {
      try {
        const payload = {
          session_id: context.sessionManager.getSessionId(),
          transcript_path: context.sessionManager.getSessionFile(),
          cwd: context.cwd,
          entrypoint: `pi-${context.mode ?? (context.hasUI ? "tui" : "print")}`,
          source: event.reason,
          reason: event.reason,
        };
        // `--no-session` writes no transcript.
        if (payload.transcript_path) lastHook = lastHook.then(() => runHook(eventName, payload));
      } catch {
        // Recording must not fail the session.
      }
      return isAwaited ? lastHook : undefined;
    });
  }

  forwardEvent("session_start", "SessionStart", false);
  forwardEvent("before_agent_start", "UserPromptSubmit", true);
  forwardEvent("agent_settled", "Stop", false);
  forwardEvent("session_shutdown", "SessionEnd", true);
}
