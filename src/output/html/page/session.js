// One session: its postmortem, its last screen and its conversations.

import { createConversationCard } from "./conversation.js";
import { getProjectHash, getSessionHash, hasRemoteHosts, readJsonBlock, sessions } from "./data.js";
import { createCard, createCopyableCommand, createElement, createExpandableList, createPre } from "./dom.js";
import { renderExcerpt, renderSpans } from "./excerpt.js";
import {
  capitalize,
  formatCompact,
  formatCost,
  formatDate,
  formatDateTime,
  formatDuration,
  formatTimeWithSeconds,
} from "./format.js";

/** @typedef {import("./data.js").Session} Session */
/**
 * @typedef {object} Postmortem
 * @property {string} diagnosis
 * @property {string} retry
 * @property {string[]} evidence
 * @property {string[]} died_together
 * @property {{ts: number, what: string}[]} timeline
 * @property {{id: string, description: string | null, command: string | null}[]} unfinished_subagents
 * @property {({path: string, uncertain: string | null}
 *   & Record<"created" | "deleted" | "inferred", boolean>)[]} files_changed
 * @property {{path: string, description: string}[]} not_recorded
 * @property {string[]} snapshot_caveats
 * @property {boolean} files_may_be_incomplete
 * @property {{sha: string, subject: string}[]} commits
 * @property {string} [cwd]
 * @property {string} [model]
 * @property {string} [url]
 * @property {string} [confidence]
 * @property {number} [exit_status]
 * @property {string} [last_prompt]
 * @property {string} [resume_command]
 * @property {{tool: string, command: string | null, exit_code: number | null, output_tail: string | null}} [last_command]
 * @property {{last_tool_name: string | null, last_tool_command: string | null, last_tool_exit_code: number | null}} [forensics]
 */
/** @typedef {{Indexed: number} | {Rgb: number[]} | null} Color */
/**
 * @typedef {{foreground: Color, background: Color}
 *   & Record<"bold" | "dim" | "italic" | "underline" | "inverse", boolean>} CellStyle
 */

const MAX_LISTED_LINES = 6;
/** @type {Record<string, string>} */
const RETRY_LABELS = {
  yes: "A retry is likely to help",
  later: "Retry later",
  no: "A retry alone will not help",
};
/** @type {Record<string, string>} */
const CONFIDENCE_LABELS = { certain: "This is certain", likely: "This is likely", guess: "This is a guess" };
const ANSI_COLORS = `#484f58 #ff7b72 #56d364 #e3b341 #6cb6ff #d2a8ff #56d4dd #c9d1d9
#8b949e #ffa198 #7ee787 #f2cc60 #a5d6ff #e2c5ff #b3f0ff #ffffff`.split(/\s/);

/**
 * Converts an xterm colour to CSS.
 * @param {Color} color
 */
function toCssColor(color) {
  if (!color) return "";
  if ("Rgb" in color) return `rgb(${color.Rgb.join(" ")})`;
  const index = color.Indexed;
  const cube = [36, 6, 1].map((size) => Math.floor((index - 16) / size) % 6).map((n) => n && 55 + 40 * n);
  return (
    ANSI_COLORS[index] ?? `rgb(${(index < 232 ? cube : Array(3).fill(8 + 10 * (index - 232))).join(" ")})`
  );
}

/**
 * Creates the card that shows the terminal's last screen.
 * @param {{text: string, style: CellStyle}[][]} rows
 */
function createScreenCard(rows) {
  const cells = rows.flatMap((row) => [
    ...row.map(({ text, style }) => {
      const effects = /** @type {const} */ (["bold", "dim", "italic", "underline", "inverse"]);
      const span = createElement("span", effects.filter((effect) => style[effect]).join(" "), text);
      const colors = [toCssColor(style.foreground), toCssColor(style.background)];
      [span.style.color, span.style.background] = style.inverse ? colors.reverse() : colors;
      return span;
    }),
    "\n",
  ]);
  return createCard("Last screen", null, createPre("screen", cells));
}

/**
 * Renders each of `lines`, with a button for those past the first few. Returns false if there are none.
 * @param {import("./dom.js").Child[][]} lines
 */
function createLineList(lines) {
  const items = lines.map((line) => createElement("div", "", line));
  return items.length > 0 && createExpandableList("div", "lines", items, MAX_LISTED_LINES);
}

/** @param {string} path */
function allowBreaksAtSlashes(path) {
  return path.split(/(?<=\/)/).flatMap((part) => [part, createElement("wbr")]);
}

/** @param {Session} session @param {Postmortem} postmortem */
function createVerdictCard(session, { diagnosis, retry, confidence, resume_command }) {
  const badges = [RETRY_LABELS[retry], confidence && CONFIDENCE_LABELS[confidence]];
  return createElement(
    "section",
    `card verdict ${session.tone}`,
    createElement(
      "header",
      "",
      createElement("h2", "", capitalize(session.ending)),
      ...badges.map((label) => label && createElement("span", "badge", label)),
    ),
    createElement("p", "", renderSpans(diagnosis)),
    resume_command && createCopyableCommand(resume_command),
  );
}

/**
 * Creates a definition list of the entries of `values` that are not empty.
 * @param {Record<string, import("./dom.js").Child | import("./dom.js").Child[]>} values
 */
function createPropertyList(values) {
  const nonEmpty = Object.entries(values).filter(([, value]) => [value].flat().some(Boolean));
  return createElement(
    "dl",
    "properties",
    ...nonEmpty.map(([name, value]) => [createElement("dt", "", name), createElement("dd", "", value)]),
  );
}

/**
 * Lists the evidence for the verdict, the last prompt and call, and related subagents and sessions.
 * @param {Session} session
 * @param {Postmortem} postmortem
 */
function createEvidenceList(session, postmortem) {
  const { last_command: last, forensics: logged } = postmortem;
  const exitCode = last ? last.exit_code : logged?.last_tool_exit_code;
  const call = [last?.tool ?? logged?.last_tool_name, last?.command ?? logged?.last_tool_command];
  const toLines = (/** @type {(string | Node)[]} */ items) =>
    items.map((item) => createElement("div", "", item));
  const others = postmortem.died_together.map((id) => {
    const other = sessions.find((candidate) => candidate.id === id && candidate.host === session.host);
    return other ? createElement("a", { href: getSessionHash(other) }, other.heading) : id;
  });
  const unfinished = postmortem.unfinished_subagents.map((agent) =>
    [agent.description ?? agent.id, agent.command].filter(Boolean).join(": "),
  );
  const promptLines = postmortem.last_prompt?.split("\n") ?? [];
  return createPropertyList({
    Evidence: postmortem.evidence.map((item) => createElement("div", "", renderSpans(item))),
    "Last prompt": createLineList(promptLines.map(renderExcerpt).filter((line) => line.some(Boolean))),
    "Last call": [
      call[0] &&
        createPre("input", call.filter(Boolean).join(": "), exitCode != null && `  (exit code ${exitCode})`),
      last?.output_tail && createPre("", last.output_tail),
    ],
    "Unfinished subagents": toLines(unfinished),
    "Failed at the same time": toLines(others),
  });
}

/**
 * Lists the session's metadata, cost, changed files and commits.
 * @param {Session} session
 * @param {Postmortem} postmortem
 */
function createDetailsList(session, postmortem) {
  const directory = `${postmortem.cwd}/`;
  const stripDirectory = (/** @type {string} */ path) =>
    path.slice(path.startsWith(directory) ? directory.length : 0);
  const files = postmortem.files_changed.map(
    ({ path, created, deleted, inferred, uncertain }) =>
      stripDirectory(path) +
      (created ? " (new)" : "") +
      (deleted ? " (deleted)" : "") +
      (inferred ? " (inferred)" : "") +
      (uncertain ? ` (uncertain: ${uncertain})` : ""),
  );
  const unrecorded = postmortem.not_recorded.map(
    ({ path, description }) => `not recorded: ${stripDirectory(path)} (${description})`,
  );
  const caveat =
    files.length > 0 &&
    postmortem.files_may_be_incomplete &&
    createElement("div", "note", "Shell commands may have changed more.");
  return createPropertyList({
    Session: createElement("code", "", session.id),
    Name: session.name,
    Host: hasRemoteHosts && session.host,
    Directory: postmortem.cwd,
    Branch: session.branch,
    Agent: session.agent,
    Model: postmortem.model,
    Tokens: session.tokens ? formatCompact(session.tokens) : null,
    Cost: formatCost(session.cost, session.unpriced_tokens),
    Changed: [createLineList(files.map(allowBreaksAtSlashes)), caveat],
    Snapshots: createLineList([...postmortem.snapshot_caveats, ...unrecorded].map(allowBreaksAtSlashes)),
    Commits: createLineList(postmortem.commits.map(({ sha, subject }) => [`${sha} ${subject}`.trim()])),
    "Exit status": postmortem.exit_status?.toString(),
    "Remote Control": postmortem.url,
  });
}

/**
 * Lists the last events of the timeline, under date headings unless all are on the start date.
 * @param {Session} session
 * @param {Postmortem} postmortem
 */
function createEventList(session, { timeline }) {
  const isOneDay = timeline.every(({ ts }) => formatDate(ts) === formatDate(session.created));
  const items = timeline.flatMap(({ ts, what }, position) => [
    !isOneDay &&
      formatDate(ts) !== formatDate(timeline[position - 1]?.ts) &&
      createElement("li", "day", formatDate(ts)),
    createElement(
      "li",
      "",
      createElement("time", "", formatTimeWithSeconds(ts)),
      /^(prompt|reply): /.test(what) ? renderExcerpt(what) : what,
    ),
  ]);
  return createElement("ol", `event-list ${session.tone}`, items);
}

/** @param {Session} session */
export function createSessionView(session) {
  /** @type {Postmortem} */
  const postmortem = readJsonBlock(`postmortem-${session.index}`);
  const screen = readJsonBlock(`screen-${session.index}`);
  const { project } = session;
  const subtitleParts = [
    project && sessions.length > 1 ? createElement("a", { href: getProjectHash(project) }, project) : project,
    formatDateTime(session.created),
    formatDuration(session.duration),
  ].filter(Boolean);
  const isLive = session.tone === "running" || session.tone === "waiting";
  return createElement(
    "div",
    "stack",
    createElement(
      "header",
      "title",
      sessions.length > 1 && createElement("a", { href: "#" }, "← All sessions"),
      createElement("h1", { tabindex: -1 }, session.heading),
      session.subheading && createElement("p", "", session.subheading),
      createElement(
        "p",
        "note",
        subtitleParts.flatMap((part, index) => [index > 0 && " · ", part]),
      ),
    ),
    createVerdictCard(session, postmortem),
    createElement(
      "div",
      "two-columns",
      createCard(
        isLive ? "So far" : "How it ended",
        null,
        createEventList(session, postmortem),
        createEvidenceList(session, postmortem),
      ),
      createCard("Details", null, createDetailsList(session, postmortem)),
    ),
    screen?.length > 0 && createScreenCard(screen),
    session.conversations.map((id) => createConversationCard(session, id)),
    session.conversations.length === 0 &&
      createElement("p", "card empty", "No transcript of it is archived."),
  );
}
