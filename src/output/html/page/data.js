// The report's data, from the JSON blocks in the page.

/** @typedef {"bad" | "doubtful" | "good" | "waiting" | "running" | "unknown"} Tone */
/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} host
 * @property {Tone} tone
 * @property {string} ending
 * @property {string[]} conversations
 * @property {string[]} [missing_transcripts] the conversations whose main transcript is not in the archive
 * @property {string} [agent]
 * @property {string} [name]
 * @property {string} [label]
 * @property {string} [title]
 * @property {string} [project]
 * @property {string} [branch]
 * @property {string} [reason]
 * @property {number} [created]
 * @property {number} [tokens]
 * @property {number} [cost]
 * @property {number} [unpriced_tokens]
 * @property {string} [doing] what a live session runs or waits for
 * @property {number} [since] when a live session entered its current state
 * @property {number | null} until
 * @property {string | null} command
 */
/**
 * `blocks` has the JSON block id of each of its conversations that is embedded in this file.
 * @typedef {Summary & {index: number, heading: string, subheading?: string, duration?: number, blocks: string[]}} Session
 */
/**
 * @typedef {Record<"input_tokens" | "output_tokens" | "cache_creation_input_tokens" | "cache_read_input_tokens"
 *   | "tool_calls" | "tool_failures" | "cost" | "unpriced_tokens", number>} Totals
 */
/**
 * The nonzero totals of one session on one day. `session` is its index, or null for usage that no listed
 * session has.
 * @typedef {{session: number | null, day: string | null} & Partial<Totals>} Usage
 */
/**
 * @typedef {object} ReportMetadata
 * @property {string} caption
 * @property {number} written
 * @property {boolean} redacted
 * @property {number} budget
 * @property {Usage[]} usage
 * @property {Record<string, string>} conversations each embedded conversation's block id, by `HOST:ID`
 */

/** @type {Record<Tone, string>} In order of urgency. */
export const TONE_NAMES = {
  waiting: "Needs you",
  bad: "Ended badly",
  doubtful: "Had trouble",
  good: "Ended well",
  running: "Running",
  unknown: "Unknown",
};
export const TONES = /** @type {Tone[]} */ (Object.keys(TONE_NAMES));

/**
 * Parses the JSON block with the element id `id`. Returns null if there is none.
 * @param {string} id
 */
export function readJsonBlock(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "null");
}

/** @type {ReportMetadata} */
export const metadata = readJsonBlock("about");

/** @type {Session[]} Newest first. */
export const sessions = Array.from(document.querySelectorAll("[data-session]"), (element, index) => {
  /** @type {Summary} */
  const summary = JSON.parse(element.textContent ?? "");
  const { created, until } = summary;
  const heading = summary.label || summary.title || summary.name || summary.id;
  const duration = created && until ? Math.max(0, until - created) : undefined;
  const subheading = summary.title === heading ? undefined : summary.title;
  const blocks = summary.conversations.flatMap((id) => metadata.conversations[`${summary.host}:${id}`] ?? []);
  return Object.assign(summary, { index, heading, subheading, duration, blocks });
});

export const pageTitle = sessions.every(({ agent = "claude" }) => agent.startsWith("claude"))
  ? "Claude Code sessions"
  : "Agent sessions";

export const hasRemoteHosts = sessions.some((session) => session.host !== "local");

/**
 * Returns whether the size budget left out any archived transcript of `session`.
 * @param {Session} session
 */
export function hasOmittedConversations({ host, conversations, missing_transcripts = [] }) {
  return conversations.some(
    (id) => !metadata.conversations[`${host}:${id}`] && !missing_transcripts.includes(id),
  );
}

/**
 * Returns the usage rows of the sessions in `selected`.
 * @param {Session[]} selected
 */
export function selectUsage(selected) {
  if (selected.length === sessions.length) return metadata.usage;
  const indexes = new Set(selected.map((session) => session.index));
  return metadata.usage.filter((row) => indexes.has(row.session ?? -1));
}

/** @param {Usage[]} usage @param {keyof Totals} field */
export function sumUsage(usage, field) {
  return usage.reduce((sum, row) => sum + (row[field] ?? 0), 0);
}

/**
 * Returns the URL fragment that filters the overview to `project`.
 * @param {string} project
 */
export function getProjectHash(project) {
  return `#${new URLSearchParams({ project })}`;
}

/**
 * Returns the URL fragment that opens a session.
 * @param {{host: string, id: string}} session
 */
export function getSessionHash({ host, id }) {
  return `#${encodeURIComponent(host)}/${encodeURIComponent(id)}`;
}

/**
 * Groups `items` by key, and returns the `[key, items]` pairs with the largest group first.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} getKey
 */
export function groupBySize(items, getKey) {
  return [...Map.groupBy(items, getKey)].sort(([, a], [, b]) => b.length - a.length);
}
