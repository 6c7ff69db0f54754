// The overview: totals, charts and the table.

import { computePeriods, createColumnChart, createLegend, createTimelineChart } from "./charts.js";
import {
  getSessionHash,
  groupBySize,
  metadata,
  pageTitle,
  selectUsage,
  sessions,
  sumUsage,
  TONE_NAMES,
  TONES,
} from "./data.js";
import { createButton, createCard, createElement } from "./dom.js";
import {
  capitalize,
  formatCompact,
  formatCost,
  formatCount,
  formatDate,
  formatDateTime,
  formatDuration,
  formatNumber,
} from "./format.js";
import { createProjectsCard } from "./projects.js";
import { createSessionTable } from "./table.js";

/** @typedef {import("./data.js").Session} Session */
/** @typedef {import("./data.js").Totals} Totals */

/** @type {{className: string, name: string, field: keyof Totals}[]} */
const TOKEN_SERIES = [
  { className: "output", name: "Output", field: "output_tokens" },
  { className: "input", name: "Input", field: "input_tokens" },
  { className: "cache-write", name: "Cache write", field: "cache_creation_input_tokens" },
  { className: "cache-read", name: "Cache read", field: "cache_read_input_tokens" },
];
/** @type {typeof TOKEN_SERIES} */
const COST_SERIES = [{ className: "cache-write", name: "Estimate at list prices", field: "cost" }];
const TONE_SERIES = TONES.filter((tone) => sessions.some((session) => session.tone === tone)).map((tone) => ({
  className: tone,
  name: TONE_NAMES[tone],
}));
const MAX_LAST_CALLS = 6;
const MAX_LIVE_SESSIONS = 12;

/**
 * Creates the tiles that total the sessions, bad endings, tokens, cost and tool calls of `selected`.
 * @param {Session[]} selected
 */
function createMetricTiles(selected) {
  const usage = selectUsage(selected);
  const sumTotals = (/** @type {keyof Totals} */ field) => sumUsage(usage, field);
  const badCount = selected.filter((session) => session.tone === "bad").length;
  const projectCount = new Set(selected.map((session) => session.project).filter(Boolean)).size;
  const hostCount = new Set(selected.map((session) => session.host)).size;
  const tokens = TOKEN_SERIES.reduce((sum, { field }) => sum + sumTotals(field), 0);
  const scope = formatCount(projectCount, "project") + (hostCount > 1 ? ` on ${hostCount} hosts` : "");
  const [cost, unpriced] = [sumTotals("cost"), sumTotals("unpriced_tokens")];
  const tiles = [
    ["Sessions", formatNumber(selected.length), `in ${scope}`],
    [
      "Ended badly",
      formatNumber(badCount),
      `${Math.round((100 * badCount) / (selected.length || 1))}% of sessions`,
      badCount ? "danger" : "",
    ],
    ["Tokens", formatCompact(tokens), `${formatCompact(sumTotals("output_tokens"))} of them output`],
    [
      "Cost",
      formatCost(cost) || formatCost(0, unpriced) || "none",
      unpriced ? `${formatCompact(unpriced)} tokens are unpriced` : "at list prices",
    ],
    [
      "Tool calls",
      formatNumber(sumTotals("tool_calls")),
      `${formatNumber(sumTotals("tool_failures"))} failed`,
    ],
  ];
  return createElement(
    "dl",
    "metrics",
    tiles.map(([name, value, note, className = ""]) =>
      createElement(
        "div",
        "card",
        createElement("dt", "", name),
        createElement("dd", `value ${className}`, value),
        createElement("dd", "note", note),
      ),
    ),
  );
}

/** Creates the card of live sessions, with the waiting ones first. Returns false if there are none. */
function createLiveSessionsCard() {
  const live = ["waiting", "running"].flatMap((tone) => sessions.filter((session) => session.tone === tone));
  const rows = live.slice(0, MAX_LIVE_SESSIONS).map((session) => {
    const { tone, ending, since, doing } = session;
    const state = [capitalize(ending), since && formatDuration(Math.max(0, metadata.written - since))];
    return createElement(
      "li",
      "",
      createElement("span", "", createElement("i", `dot ${tone}`), state.filter(Boolean).join(" · ")),
      createElement("a", { href: getSessionHash(session) }, session.heading),
      createElement("span", "preview", doing),
    );
  });
  const more =
    live.length > MAX_LIVE_SESSIONS &&
    createElement("p", "note", `${live.length - MAX_LIVE_SESSIONS} more are in the table.`);
  return (
    live.length > 0 &&
    createCard("Live", `as of ${formatDateTime(metadata.written)}`, createElement("ul", "live", rows), more)
  );
}

/**
 * Creates the card that ranks commands by how many sessions ended badly with them as the last call. Returns
 * false if none did.
 * @param {(command: string) => void} onSelect
 */
function createLastCallsCard(onSelect) {
  const ranked = groupBySize(sessions, (session) => session.command ?? "")
    .map(([command, group]) => ({
      command,
      sessionCount: group.length,
      bad: group.filter((session) => session.tone === "bad").length,
    }))
    .filter(({ command, bad }) => command && bad)
    .sort((a, b) => b.bad - a.bad || a.sessionCount - b.sessionCount)
    .slice(0, MAX_LAST_CALLS);
  const rows = ranked.map(({ command, bad, sessionCount }) => {
    const bar = createElement("span", "bar");
    bar.style.width = `${(100 * bad) / ranked[0].bad}%`;
    const title = `${bad} of the ${formatCount(sessionCount, "session")} whose last call this was ended badly`;
    const count = createElement(
      "span",
      "",
      formatNumber(bad),
      createElement("span", "note", ` of ${formatNumber(sessionCount)}`),
    );
    return createButton(
      { class: "last-call", title },
      () => onSelect(command),
      createElement("code", "", command),
      count,
      bar,
    );
  });
  return rows.length > 0 && createCard("Last call before a bad ending", null, rows);
}

/** @param {import("./data.js").Usage} row */
function getNoonTimestamp({ day }) {
  return +new Date(`${day}T12:00`) / 1000;
}

/**
 * Creates the charts of the endings, tokens and cost of `selected`.
 * @param {Session[]} selected
 * @param {ReturnType<typeof computePeriods>} periods
 */
function createTrendCards(selected, periods) {
  const endings = selected.flatMap(({ created, tone }) =>
    created ? [{ ts: created, values: TONE_SERIES.map(({ className }) => Number(className === tone)) }] : [],
  );
  const days = [...Map.groupBy(selectUsage(selected), (row) => row.day).values()];
  const getDailyPoints = (/** @type {typeof TOKEN_SERIES} */ series) =>
    days.map((rows) => ({
      ts: getNoonTimestamp(rows[0]),
      values: series.map(({ field }) => sumUsage(rows, field)),
    }));
  /** @param {string} subject @param {import("./charts.js").Series[]} series @param {typeof endings} points */
  const createTrendCard = (subject, series, points, unit = "") => {
    const title = `${subject} by ${periods.name}`;
    const isEmpty = !points.some(({ values }) => values.some(Boolean));
    const content = [createColumnChart(title, periods, series, points, unit), createLegend(series)];
    return createCard(title, null, isEmpty ? createElement("p", "empty", "None on record.") : content);
  };
  return [
    createTrendCard("Endings", TONE_SERIES, endings),
    createTrendCard("Tokens", TOKEN_SERIES, getDailyPoints(TOKEN_SERIES)),
    createTrendCard("Cost", COST_SERIES, getDailyPoints(COST_SERIES), "$"),
  ];
}

/**
 * Creates the overview, whose totals follow the table's filter. Also returns the function that filters it to
 * one project.
 * @returns {{element: HTMLElement, filterByProject?: (project: string) => void}}
 */
export function createOverview() {
  const first = sessions.findLast((session) => session.created)?.created;
  const dateRange = first ? `${formatDate(first)} – ${formatDate(sessions[0].created)}` : "";
  const header = createElement(
    "header",
    "title",
    createElement("h1", { tabindex: -1 }, pageTitle),
    createElement("p", "note", dateRange, metadata.caption && createElement("code", "", metadata.caption)),
  );
  if (sessions.length === 0)
    return {
      element: createElement("div", "stack", header, createElement("p", "card empty", "No session matches.")),
    };

  const startTimes = sessions.flatMap(({ created }) => (created ? [created] : []));
  const periods = computePeriods([...startTimes, ...metadata.usage.map(getNoonTimestamp)]);
  const [metrics, trends] = [createElement("div"), createElement("div", "trend-charts")];
  const filterNotice = createButton({ class: "chip filter-notice", "aria-pressed": "true" }, () => {
    table.clearFilter();
    header.querySelector("h1")?.focus();
  });
  header.append(filterNotice);
  const projects = createProjectsCard();
  const lastCalls = createLastCallsCard((command) => table.filterByCommand(command));
  const table = createSessionTable((selected, selectedInAnyProject) => {
    filterNotice.hidden = selected.length === sessions.length;
    filterNotice.textContent = `Filtered to ${formatNumber(selected.length)} of ${formatCount(sessions.length, "session")} ✕`;
    metrics.replaceChildren(createMetricTiles(selected));
    projects.showProjects(selectedInAnyProject);
    trends.replaceChildren(...createTrendCards(selected, periods), lastCalls || "");
  });
  const timeline =
    startTimes.length > 0 &&
    createCard("Timeline", createLegend(TONE_SERIES), createTimelineChart(sessions, table.filterByProject));
  const element = createElement(
    "div",
    "stack",
    header,
    metrics,
    createLiveSessionsCard(),
    createElement("div", "two-columns", timeline, projects.element),
    trends,
    table.element,
  );
  return { element, filterByProject: table.filterByProject };
}
