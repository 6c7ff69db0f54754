const TURN_END_EVENTS = ["session.execution.succeeded", "session.execution.failed", "session.execution.interrupted"];

const startTurn = ({ sessionID }) => runHook("UserPromptSubmit", { session_id: sessionID });
const endTurn = ({ sessionID }) => void runHook("Stop", { session_id: sessionID });

async function forwardEvents(context) {
  await context.session.hook("prompt", startTurn);
  for await (const event of context.event.subscribe()) {
    if (TURN_END_EVENTS.includes(event.type)) endTurn(event.data);
  }
}

export default {
  id: "xa-archive",
  // OpenCode 2.x calls this. Recording must not fail the server.
  setup(context) {
    forwardEvents(context).catch(() => {});
  },
  // OpenCode 1.x calls this.
  async server() {
    return {
      "chat.message": startTurn,
      event: async ({ event }) => void (event.type === "session.idle" && endTurn(event.properties)),
    };
  },
};
