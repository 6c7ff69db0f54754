// The card of one conversation: its steps, and a toolbar to navigate them.

import { metadata, readJsonBlock, sessions } from "./data.js";
import { createButton, createCard, createCopyableCommand, createElement } from "./dom.js";
import { containsWord, parseFilter } from "./filter.js";
import { createFindBox } from "./find.js";
import { formatCount, formatReportCommand } from "./format.js";
import { renderConversation } from "./steps.js";
import { loadState } from "./storage.js";

/** @param {Element} list @param {boolean} open */
function setAllDetailsOpen(list, open) {
  for (const details of list.querySelectorAll("details")) details.open = open;
}

/**
 * Creates the card of the conversation `id`. If it is not embedded, the card has the command that reports
 * it.
 * @param {import("./data.js").Session} session
 * @param {string} id
 */
export function createConversationCard(session, id) {
  const blockId = metadata.conversations[`${session.host}:${id}`];
  const missingNotice =
    session.missing_transcripts?.includes(id) &&
    createElement("p", "note missing", "Its transcript was deleted before it could be archived.");
  if (!blockId) {
    const explanation = missingNotice
      ? "This command exports the prompts and subagents that remain:"
      : `Not in this file, which is limited to ${metadata.budget / 1e6} MB of transcripts. This command exports it in full:`;
    return createCard(
      "Conversation",
      null,
      missingNotice,
      createElement("p", "note", explanation),
      createCopyableCommand(formatReportCommand(session.host, session.id)),
    );
  }
  /** @type {import("./steps.js").Step[]} */
  const steps = readJsonBlock(blockId);
  const countSteps = (/** @type {string} */ kind) => steps.filter((step) => step.kind === kind).length;
  const [list, end] = [
    renderConversation(steps, readJsonBlock(`${blockId}-subagents`)),
    createElement("div", { tabindex: -1 }),
  ];
  const scrollToEnd = () => {
    end.focus({ preventScroll: true });
    end.scrollIntoView({ block: "end" });
  };
  const scrollToTop = () => {
    document.querySelector("h1")?.focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  // Prefill the find box with the last word of the table's filter that this conversation contains.
  const initialQuery = parseFilter(loadState("table", { filterText: "" }).filterText).words.findLast((word) =>
    containsWord(blockId, word),
  );
  const toolbar = createElement(
    "div",
    "controls toolbar",
    sessions.length > 1 && createElement("a", { class: "chip back", href: "#" }, "← Sessions"),
    createFindBox(list, initialQuery ?? ""),
    createButton("chip", () => setAllDetailsOpen(list, true), "Open all"),
    createButton("chip", () => setAllDetailsOpen(list, false), "Close all"),
    createButton("chip", scrollToTop, "Top"),
    createButton("chip", scrollToEnd, "End"),
  );
  const counts = `${formatCount(countSteps("prompt"), "prompt")}, ${formatCount(countSteps("tool_call"), "tool call")}`;
  return createCard("Conversation", counts, missingNotice, toolbar, list, end);
}
