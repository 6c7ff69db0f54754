// Saves and restores a view's scroll position and its open `details` elements.

import { loadState, saveState } from "./storage.js";

/** A long conversation's height is only estimated, so its position is anchored to the top visible step. */
const STEP_SELECTOR = ".card > .steps > * > *";

/**
 * Saves the scroll position and the open `details` elements of `view`.
 * @param {string} view the session's URL fragment, or "" for the overview
 */
export function saveViewState(view) {
  const open = [...document.querySelectorAll("details")].flatMap((details, index) =>
    details.open ? [index] : [],
  );
  const endsBelowViewportTop = (/** @type {Element} */ element) => element.getBoundingClientRect().bottom > 0;
  // Find the chunk first, so that the steps of off-screen chunks are not laid out.
  const chunk = [...document.querySelectorAll(".card > .steps > *")].find(endsBelowViewportTop);
  const step =
    chunk && chunk.getBoundingClientRect().top < innerHeight
      ? [...chunk.children].find(endsBelowViewportTop)
      : undefined;
  const stepIndex = step ? [...document.querySelectorAll(STEP_SELECTOR)].indexOf(step) : -1;
  saveState(`scroll ${view}`, { open, scroll: scrollY, stepIndex, top: step?.getBoundingClientRect().top });
}

/**
 * Restores what `saveViewState` saved for `view`.
 * @param {string} view the session's URL fragment, or "" for the overview
 */
export function restoreViewState(view) {
  const defaults = { open: /** @type {number[] | null} */ (null), scroll: 0, stepIndex: -1, top: 0 };
  const { open, scroll, stepIndex, top } = loadState(`scroll ${view}`, defaults);
  if (open) {
    const opened = new Set(open);
    for (const [index, details] of document.querySelectorAll("details").entries())
      details.open = opened.has(index);
  }
  const step = document.querySelectorAll(STEP_SELECTOR)[stepIndex];
  if (!step) return scrollTo(0, scroll);
  step.parentElement?.classList.remove("chunk");
  scrollBy(0, step.getBoundingClientRect().top - top);
}
