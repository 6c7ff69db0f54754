// Parses and applies the table's filter. Words match anywhere in a session; fields must be equal.

import { readJsonBlock, sessions } from "./data.js";
import { quoteShellArgument } from "./format.js";

/** @typedef {import("./data.js").Session} Session */
/** @typedef {"project" | "host" | "branch" | "agent"} Field */
/** @typedef {{words: string[], fields: [Field, string][]}} Filter */

const TERM_PATTERN = /(?:(project|host|branch|agent)=)?(?:"((?:\\.|[^"\\])*)"?|(\S+))/gi;
/** @type {Record<string, string>} */
const ENTITIES = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&amp;": "&" };

/** @type {Map<Session | string, string>} Lowercase text, by session or block id. */
const searchTextCache = new Map();

/**
 * Returns `value` in the letter case that the sessions have in `field`. An exact match is preferred.
 * @param {Field} field
 * @param {string} value
 */
function resolveFieldValue(field, value) {
  if (sessions.some((session) => session[field] === value)) return value;
  return sessions.find((session) => session[field]?.toLowerCase() === value.toLowerCase())?.[field] ?? value;
}

/** @param {string} text @returns {Filter} */
export function parseFilter(text) {
  /** @type {Filter} */
  const filter = { words: [], fields: [] };
  for (const [, name, quoted, bare] of text.matchAll(TERM_PATTERN)) {
    const value = bare ?? quoted.replace(/\\(["\\])/g, "$1");
    const field = /** @type {Field | undefined} */ (name?.toLowerCase());
    if (field) filter.fields.push([field, resolveFieldValue(field, value)]);
    else if (value) filter.words.push(value);
  }
  return filter;
}

/** @param {string} value */
function quoteFilterValue(value) {
  return /^[\w./-]+$/.test(value) ? value : `"${value.replace(/["\\]/g, "\\$&")}"`;
}

/** @param {string} project */
export function formatProjectFilter(project) {
  return `project=${quoteFilterValue(project)}`;
}

/**
 * Returns the `xa-archive search` command that is equivalent to a filter.
 * @param {Filter} filter
 */
export function formatSearchCommand({ words, fields }) {
  const where = fields
    .flatMap(([field, value]) => (value ? [`${field}=${quoteFilterValue(value)}`] : []))
    .join(" ");
  const query = words.map((word) => (/\s|^-/.test(word) ? `"${word}"` : word)).join(" ");
  return `xa-archive search ${quoteShellArgument(query)}${where && ` --where ${quoteShellArgument(where)}`}`;
}

/**
 * Returns the text of a step, without HTML markup.
 * @param {import("./steps.js").Step} step
 */
function getStepText({ kind, text, about = "" }) {
  if (kind !== "reply" && kind !== "plan") return `${about}\n${text}`;
  return text.replace(/<[^>]*>|&\w+;/g, (markup) => ENTITIES[markup] ?? "");
}

/**
 * Returns the text of every step of a conversation and of its subagents.
 * @param {string} blockId the conversation's block id
 */
function getConversationText(blockId) {
  /** @type {import("./steps.js").Subagent[]} */
  const subagents = readJsonBlock(`${blockId}-subagents`);
  return [blockId, ...subagents.map((agent) => agent.block)]
    .flatMap(readJsonBlock)
    .map(getStepText)
    .join("\n");
}

/**
 * Returns the fields of `session` and of its postmortem as one string. The advice is left out, since most
 * sessions share its words.
 * @param {Session} session
 */
function getSummaryText(session) {
  /** @type {import("./session.js").Postmortem} */
  const postmortem = readJsonBlock(`postmortem-${session.index}`);
  const { last_command: lastCall, forensics } = postmortem;
  return [
    session.id,
    session.host,
    session.name,
    session.label,
    session.title,
    session.project,
    session.branch,
    session.ending,
    session.reason,
    session.command,
    postmortem.cwd,
    postmortem.model,
    postmortem.last_prompt,
    lastCall?.command ?? forensics?.last_tool_command,
    lastCall?.output_tail,
    ...postmortem.evidence,
    ...postmortem.timeline.map(({ what }) => what),
    ...postmortem.files_changed.map(({ path }) => path),
    ...postmortem.commits.map(({ sha, subject }) => `${sha} ${subject}`),
    ...postmortem.unfinished_subagents.flatMap(({ description, command }) => [description, command]),
  ].join("\n");
}

/**
 * Returns whether the text of `source` contains `word`, ignoring case.
 * @param {Session | string} source a session, or a conversation's block id
 * @param {string} word
 */
export function containsWord(source, word) {
  if (!searchTextCache.has(source)) {
    searchTextCache.set(
      source,
      (typeof source === "string" ? getConversationText(source) : getSummaryText(source)).toLowerCase(),
    );
  }
  return searchTextCache.get(source)?.includes(word.toLowerCase());
}

/** @param {Session} session @param {Filter} filter */
export function matchesFilter(session, { words, fields }) {
  return (
    fields.every(([field, value]) => (session[field] ?? "") === value) &&
    words.every(
      (word) => containsWord(session, word) || session.blocks.some((blockId) => containsWord(blockId, word)),
    )
  );
}
