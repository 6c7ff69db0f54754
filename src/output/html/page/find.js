// Finds text in a conversation, and expands the `details` elements that contain it.

import { createButton, createElement } from "./dom.js";
import { formatNumber } from "./format.js";

/** A phrase continues through any element that this does not match. */
const BLOCK_SELECTOR = ":not(code, strong, em, del, .diff span, .path span)";

/** @typedef {{text: string, nodes: {node: Node, start: number}[]}} TextIndex */

/**
 * Joins the text nodes under `root`, with a NUL between blocks, and records the offset of each node.
 * @param {Element} root
 * @returns {TextIndex}
 */
function buildTextIndex(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let [text, previousBlock] = ["", root];
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    const block = node.parentElement?.closest(BLOCK_SELECTOR) ?? root;
    if (block !== previousBlock) text += "\0";
    nodes.push({ node, start: text.length });
    text += node.nodeValue;
    previousBlock = block;
  }
  return { text, nodes };
}

/**
 * Returns the matches of `query` in `text`, in any case and with any whitespace. A backtick in `query` is
 * optional, since rendered Markdown has none.
 * @param {string} text
 * @param {string} query
 */
function findOccurrences(text, query) {
  if (!/[^\s`]/.test(query)) return [];
  const literal = query.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  return [...text.matchAll(new RegExp(literal.replace(/\s+/g, "\\s+").replace(/`+/g, "`*"), "gi"))];
}

/**
 * Wraps the characters from offset `from` to `until` in one `mark` element for each text node.
 * @param {TextIndex} textIndex
 * @param {number} from
 * @param {number} until
 */
function markRange({ nodes }, from, until) {
  const getLength = (/** @type {Node} */ node) => node.nodeValue?.length ?? 0;
  const overlapping = nodes.filter(({ node, start }) => start < until && start + getLength(node) > from);
  return overlapping.map(({ node, start }) => {
    const [range, mark] = [new Range(), createElement("mark")];
    range.setStart(node, Math.max(from - start, 0));
    range.setEnd(node, Math.min(until - start, getLength(node)));
    range.surroundContents(mark);
    return mark;
  });
}

/**
 * Opens every `details` ancestor of `element`, and scrolls it into view.
 * @param {Element} element
 */
function revealElement(element) {
  for (let ancestor = element.parentElement; ancestor; ancestor = ancestor.parentElement) {
    if (ancestor instanceof HTMLDetailsElement) ancestor.open = true;
  }
  element.scrollIntoView({ block: "center" });
}

/**
 * Creates a search box for `root`. Enter goes to the next occurrence, and Shift-Enter to the previous one.
 * @param {Element} root
 * @param {string} value the initial query
 */
export function createFindBox(root, value) {
  const input = createElement("input", {
    type: "search",
    value,
    placeholder: "Find  ( / )",
    "aria-label": "Find in the conversation",
  });
  const status = createElement("span", { class: "note", role: "status" });
  /** @type {HTMLElement[]} */
  let marks = [];
  /** @type {number | undefined} */
  let currentIndex;
  const refreshMatches = () => {
    for (const mark of marks.splice(0)) {
      const parent = mark.parentNode;
      mark.replaceWith(...mark.childNodes);
      parent?.normalize();
    }
    const textIndex = input.value ? buildTextIndex(root) : { text: "", nodes: [] };
    const found = findOccurrences(textIndex.text, input.value);
    status.textContent = input.value && (found.length ? `${formatNumber(found.length)} found` : "Not found");
    for (const button of buttons) button.disabled = found.length === 0;
    return { textIndex, found };
  };
  const goToMatch = (/** @type {boolean} */ isForward) => {
    const { textIndex, found } = refreshMatches();
    if (found.length === 0) return;
    currentIndex =
      (isForward ? (currentIndex ?? -1) + 1 : (currentIndex ?? 0) + found.length - 1) % found.length;
    const match = found[currentIndex];
    marks = markRange(textIndex, match.index, match.index + match[0].length);
    revealElement(marks[0]);
    status.textContent = `${formatNumber(currentIndex + 1)} of ${formatNumber(found.length)}`;
  };
  const buttons = [
    createButton({ class: "chip", "aria-label": "Previous match" }, () => goToMatch(false), "↑"),
    createButton({ class: "chip", "aria-label": "Next match" }, () => goToMatch(true), "↓"),
  ];
  input.addEventListener("input", () => {
    currentIndex = undefined;
    refreshMatches();
  });
  input.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && goToMatch(!shiftKey));
  refreshMatches();
  return createElement("div", "find", input, status, buttons);
}
