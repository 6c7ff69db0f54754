// Shows the view that the URL fragment selects, and handles keyboard shortcuts and the theme.

import { getSessionHash, metadata, pageTitle, sessions } from "./data.js";
import { createCard, createCopyableCommand, createElement } from "./dom.js";
import { formatDateTime, formatReportCommand } from "./format.js";
import { createOverview } from "./overview.js";
import { restoreViewState, saveViewState } from "./scroll.js";
import { createSessionView } from "./session.js";
import { loadState, saveState } from "./storage.js";

/** @param {string} id */
const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {ReturnType<typeof createOverview> | undefined} The overview, which is rendered once. */
let overview;
/** @type {string | undefined} The URL fragment of the current session; empty for the overview. */
let currentView;

/** Creates the notice for a URL fragment that names a session which is not in this file. */
function createNotFoundCard() {
  const [host, id] = location.hash
    .slice(1)
    .split("/")
    .map((part) => new URLSearchParams(`x=${part}`).get("x") ?? "");
  const notice = createCard(
    "That session is not in this file",
    null,
    createElement(
      "p",
      "note",
      `The link names ${id ?? host}.`,
      id && " If the archive has it, this writes its report:",
    ),
    id && createCopyableCommand(formatReportCommand(host, id)),
  );
  notice.classList.add("not-found");
  return notice;
}

/** Renders the view for `location.hash`, and restores its focus and scroll position. */
function renderCurrentView() {
  const previousView = currentView;
  if (previousView !== undefined) saveViewState(previousView);
  // A project's link sets the filter once. The table's own state keeps it from then on.
  const project = new URLSearchParams(location.hash.slice(1)).get("project");
  if (project !== null) history.replaceState(null, "", "#");
  const requested = sessions.find((candidate) => getSessionHash(candidate) === location.hash);
  const session = sessions.length === 1 ? sessions[0] : requested;
  const isNotFound = location.hash !== "" && !requested;
  if (!session) overview ??= createOverview();
  getElement("view").replaceChildren(
    isNotFound ? createNotFoundCard() : "",
    session ? createSessionView(session) : (overview?.element ?? ""),
  );
  document.title = session?.heading ?? pageTitle;
  currentView = session ? getSessionHash(session) : "";
  const previousLink =
    previousView && !session ? [...document.links].findLast((link) => link.hash === previousView) : undefined;
  (previousLink ?? document.querySelector("h1"))?.focus({ preventScroll: true });
  if (isNotFound) scrollTo(0, 0);
  else restoreViewState(currentView);
  if (project !== null) overview?.filterByProject?.(project);
}

/**
 * Esc returns to the overview, and `/` focuses the search box.
 * @param {KeyboardEvent} event
 */
function handleKeyDown(event) {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape" && location.hash) location.hash = "";
  const searchInput = event.key === "/" && document.querySelector("input[type=search]");
  if (searchInput instanceof HTMLInputElement) {
    event.preventDefault();
    searchInput.focus();
  }
}

function toggleTheme() {
  const { style } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
  saveState("theme", { scheme: style.colorScheme });
}

document.documentElement.style.colorScheme = loadState("theme", { scheme: "" }).scheme;
getElement("written").textContent =
  `${formatDateTime(metadata.written)} · secrets ${metadata.redacted ? "masked" : "NOT masked"}`;
getElement("theme").addEventListener("click", toggleTheme);
history.scrollRestoration = "manual";
addEventListener("hashchange", renderCurrentView);
addEventListener("pagehide", () => saveViewState(currentView ?? ""));
addEventListener("keydown", handleKeyDown);
renderCurrentView();
