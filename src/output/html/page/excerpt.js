// Renders the Markdown of an excerpt, which may be cut anywhere and have its lines joined.

import { createElement } from "./dom.js";

/** Code or bold text. Truncation may have removed the closing mark. */
const SPAN_PATTERN = /`([^`]+)(?:`|(?<=…)$)|(?<![\w/*])\*\*(?=[^\s*/])(.+?)(?:\*\*|(?<=…)$)/g;
/** Code fences, heading marks, rules and the delimiter row of a table. */
const BLOCK_MARK_PATTERN = /```\w*\s?|(?<=^|\s)(?:#{1,6}|-{3,}|\|[-:| ]{3,}\|)(?: |$)/g;
const LINK_PATTERN = /\[([^\]]+)\]\((?:https?:|[./])[^)\s]*(?:\)|…$)/g;

/**
 * Renders the code and bold spans of `text`.
 * @param {string} text
 * @returns {(string | HTMLElement)[]}
 */
export function renderSpans(text) {
  // `split` gives the text between the matches, then both groups of each match.
  return text.split(SPAN_PATTERN).map((part = "", index) => {
    if (!part || index % 3 === 0) return part;
    return index % 3 === 1 ? createElement("code", "", part) : createElement("strong", "", renderSpans(part));
  });
}

/**
 * Renders one line of a prompt or a reply, without the marks of its block structure.
 * @param {string} text
 */
export function renderExcerpt(text) {
  return renderSpans(text.replace(BLOCK_MARK_PATTERN, "").replace(LINK_PATTERN, "$1"));
}
