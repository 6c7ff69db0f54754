// The table of sessions. Only a page of rows is ever in the document.

import {
  getSessionHash,
  hasOmittedConversations,
  hasRemoteHosts,
  selectUsage,
  sessions,
  sumUsage,
  TONE_NAMES,
  TONES,
} from "./data.js";
import { createButton, createCard, createCopyableCommand, createElement } from "./dom.js";
import { formatProjectFilter, formatSearchCommand, matchesFilter, parseFilter } from "./filter.js";
import {
  capitalize,
  formatCompact,
  formatCost,
  formatCount,
  formatDateTime,
  formatDuration,
  formatNumber,
} from "./format.js";
import { loadState, saveState } from "./storage.js";

/** @typedef {import("./data.js").Session} Session */
/**
 * @typedef {object} Column
 * @property {string} name
 * @property {string} className
 * @property {(session: Session) => string | number | undefined} key
 * @property {(session: Session) => import("./dom.js").Child[]} cell
 */

const PAGE_ROWS = 50;
const COLLATOR = new Intl.Collator();
/** The table's initial state. `column` is the name of the sort column. */
const DEFAULT_TABLE_STATE = {
  filterText: "",
  column: "Started",
  direction: -1,
  tone: "",
  command: "",
  readable: false,
  page: 0,
};

/**
 * Returns the label for how much of `session`'s conversations is embedded in this file.
 * @param {Session} session
 */
function describeEmbeddedText(session) {
  if (hasOmittedConversations(session)) return session.blocks.length ? "in part" : "left out";
  if (session.missing_transcripts) return "deleted";
  return session.blocks.length ? "here" : "none";
}

/** @type {Column[]} */
const COLUMNS = [
  {
    name: "Session",
    className: "heading",
    key: (session) => session.heading,
    cell: (session) => [
      createElement("a", { href: getSessionHash(session), title: session.title }, session.heading),
      session.subheading && createElement("span", "note", ` ${session.subheading}`),
    ],
  },
  {
    name: "Ending",
    className: "ending",
    key: (session) => `${TONES.indexOf(session.tone)} ${session.ending}`,
    cell: (session) => [createElement("i", `dot ${session.tone}`), capitalize(session.ending)],
  },
  {
    name: "Project",
    className: "project",
    key: (session) => session.project,
    cell: (session) => [
      hasRemoteHosts && createElement("span", "note", `${session.host}: `),
      session.project,
    ],
  },
  {
    name: "Started",
    className: "started",
    key: (session) => session.created,
    cell: (session) => [formatDateTime(session.created)],
  },
  {
    name: "Lasted",
    className: "number",
    key: (session) => session.duration,
    cell: (session) => [formatDuration(session.duration)],
  },
  {
    name: "Tokens",
    className: "number",
    key: (session) => session.tokens,
    cell: (session) => [session.tokens ? formatCompact(session.tokens) : ""],
  },
  {
    name: "Cost",
    className: "number cost",
    key: (session) => session.cost,
    cell: (session) => [formatCost(session.cost, session.unpriced_tokens)],
  },
  {
    name: "Text",
    className: "text",
    key: describeEmbeddedText,
    cell: (session) => [
      createElement("span", session.blocks.length ? "embedded" : "", describeEmbeddedText(session)),
    ],
  },
];

/**
 * Returns `rows` sorted by a column's key, with undefined keys last. `direction` is 1 or -1.
 * @param {Session[]} rows
 * @param {Column} column
 * @param {number} direction
 */
function sortSessions(rows, { key }, direction) {
  const keyed = rows.map((session) => ({ session, value: key(session) }));
  keyed.sort(({ value: a }, { value: b }) => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    return direction * (typeof a === "number" ? a - Number(b) : COLLATOR.compare(a, String(b)));
  });
  return keyed.map(({ session }) => session);
}

/**
 * Returns elements with the command that searches the omitted conversations, if `filter` could match any.
 * @param {import("./filter.js").Filter} filter
 */
function createSearchHint(filter) {
  const fieldFilter = { ...filter, words: [] };
  const omittedCount = sessions.filter(
    (session) => hasOmittedConversations(session) && matchesFilter(session, fieldFilter),
  ).length;
  if (filter.words.length === 0 || omittedCount === 0) return [];
  const explanation = `The text of ${formatCount(omittedCount, "session")} is not in this file. This searches the archive:`;
  return [createElement("p", "note", explanation), createCopyableCommand(formatSearchCommand(filter))];
}

/**
 * Creates the table's card. Also returns functions that clear its filter, or set it to one project or to the
 * bad endings whose last call is one command.
 * @param {(selected: Session[], selectedInAnyProject: Session[]) => void} onFilter receives the matching
 * sessions, and those that would match without any `project=` term
 */
export function createSessionTable(onFilter) {
  const state = loadState("table", DEFAULT_TABLE_STATE);
  const filterInput = createElement("input", {
    type: "search",
    value: state.filterText,
    placeholder: "Words, or project=NAME  ( / )",
    "aria-label": "Filter sessions",
  });
  const [body, hint, status, cost] = [
    createElement("tbody"),
    createElement("div", "hint"),
    createElement("span", { role: "status" }),
    createElement("span", "total-cost"),
  ];
  const getSortedSessions = () =>
    sortSessions(
      sessions,
      COLUMNS.find((column) => column.name === state.column) ?? COLUMNS[0],
      state.direction,
    );
  let sortedSessions = getSortedSessions();

  /** @param {Partial<typeof state>} change */
  const updateTable = (change) => {
    Object.assign(state, { page: 0 }, change);
    if (change.column) sortedSessions = getSortedSessions();
    const filter = parseFilter(state.filterText);
    const selectSessions = (/** @type {typeof filter.fields} */ fields) =>
      sortedSessions.filter(
        (session) =>
          (!state.tone || session.tone === state.tone) &&
          (!state.command || session.command === state.command) &&
          (!state.readable || session.blocks.length > 0) &&
          matchesFilter(session, { ...filter, fields }),
      );
    const matching = selectSessions(filter.fields);
    const otherFields = filter.fields.filter(([field]) => field !== "project");
    onFilter(matching, otherFields.length < filter.fields.length ? selectSessions(otherFields) : matching);
    const usage = selectUsage(matching);
    const totalCost = formatCost(sumUsage(usage, "cost"), sumUsage(usage, "unpriced_tokens"));
    cost.textContent = totalCost && ` · ${totalCost}`;
    const first = state.page * PAGE_ROWS;
    const shown = matching.slice(first, first + PAGE_ROWS);
    body.replaceChildren(
      ...shown.map((session) =>
        createElement(
          "tr",
          "",
          ...COLUMNS.map((column) => createElement("td", column.className, column.cell(session))),
        ),
      ),
    );
    hint.replaceChildren(...createSearchHint(filter));
    const range =
      matching.length > PAGE_ROWS
        ? `${formatNumber(first + 1)}–${formatNumber(first + shown.length)} of `
        : "";
    status.textContent = range + formatCount(matching.length, "session");
    previous.disabled = state.page === 0;
    next.disabled = first + PAGE_ROWS >= matching.length;
    previous.hidden = next.hidden = matching.length <= PAGE_ROWS;
    commandChip.hidden = !state.command;
    commandChip.textContent = `after ${state.command} ✕`;
    readableChip.ariaPressed = String(state.readable);
    for (const chip of chips) chip.ariaPressed = String(chip.value === state.tone);
    for (const [index, header] of headers.entries()) {
      header.ariaSort =
        COLUMNS[index].name !== state.column ? null : state.direction > 0 ? "ascending" : "descending";
    }
    saveState("table", state);
  };

  /** @param {Column} column */
  const sortByColumn = ({ name, className }) => {
    const defaultDirection = /number|started/.test(className) ? -1 : 1;
    updateTable({ column: name, direction: name === state.column ? -state.direction : defaultDirection });
  };
  /** Applies `change`, then scrolls to the table and focuses its first row. @param {Partial<typeof state>} change */
  const updateAndFocus = (change) => {
    updateTable(change);
    filterInput.value = state.filterText;
    element.scrollIntoView();
    body.querySelector("a")?.focus({ preventScroll: true });
  };
  const headers = COLUMNS.map((column) =>
    createElement(
      "th",
      { class: column.className, scope: "col" },
      createButton("", () => sortByColumn(column), column.name),
    ),
  );
  const chips = TONES.filter((tone) => sessions.some((session) => session.tone === tone)).map((tone) => {
    const toggleTone = () => updateTable({ tone: state.tone === tone ? "" : tone });
    return createButton(
      { class: "chip", value: tone },
      toggleTone,
      createElement("i", `dot ${tone}`),
      TONE_NAMES[tone],
    );
  });
  const commandChip = createButton({ class: "chip command-filter", "aria-pressed": "true" }, () => {
    updateTable({ command: "" });
    chips.find((chip) => chip.value === "bad")?.focus();
  });
  const readableChip = createButton(
    "chip readable",
    () => updateTable({ readable: !state.readable }),
    "Can be read here",
  );
  const previous = createButton("chip previous", () => updateAndFocus({ page: state.page - 1 }), "Previous");
  const next = createButton("chip next", () => updateAndFocus({ page: state.page + 1 }), "Next");
  const omittedCount = sessions.filter(hasOmittedConversations).length;
  const element = createCard(
    "Sessions",
    createElement(
      "span",
      "",
      status,
      cost,
      omittedCount > 0 &&
        createElement(
          "span",
          "omitted",
          ` · the text of ${formatNumber(omittedCount)} of ${formatNumber(sessions.length)} was left out`,
        ),
    ),
    createElement("div", "controls", filterInput, chips, omittedCount > 0 && readableChip, commandChip),
    hint,
    createElement("table", "sessions", createElement("thead", "", createElement("tr", "", headers)), body),
    createElement("div", "controls pager", previous, next),
  );
  filterInput.addEventListener("input", () => updateTable({ filterText: filterInput.value }));
  updateTable({ page: state.page });

  const unfiltered = { filterText: "", tone: "", command: "", readable: false };
  return {
    element,
    clearFilter: () => {
      updateTable(unfiltered);
      filterInput.value = "";
    },
    filterByCommand: (/** @type {string} */ command) =>
      updateAndFocus({ ...unfiltered, command, tone: "bad" }),
    filterByProject: (/** @type {string} */ project) =>
      updateAndFocus({ ...unfiltered, filterText: formatProjectFilter(project) }),
  };
}
