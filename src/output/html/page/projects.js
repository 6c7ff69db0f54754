// The card that ranks projects by cost.

import { getProjectHash, selectUsage, sessions, sumUsage } from "./data.js";
import { createCard, createElement, createExpandableList } from "./dom.js";
import { formatCost, formatCount } from "./format.js";

const MAX_LISTED_PROJECTS = 7;

/**
 * Returns the totals of each project of `selected`, highest cost first.
 * @param {import("./data.js").Session[]} selected
 */
function rankProjects(selected) {
  const usageByProject = Map.groupBy(selectUsage(selected), ({ session }) =>
    session === null ? null : (sessions[session].project ?? ""),
  );
  return [...Map.groupBy(selected, (session) => session.project ?? "")]
    .map(([project, members]) => {
      const usage = usageByProject.get(project) ?? [];
      const [cost, unpricedTokens] = [sumUsage(usage, "cost"), sumUsage(usage, "unpriced_tokens")];
      return { project, sessionCount: members.length, cost, unpricedTokens };
    })
    .sort((a, b) => b.cost - a.cost || b.sessionCount - a.sessionCount);
}

/** Creates the card. Also returns the function that fills it with the projects of some sessions. */
export function createProjectsCard() {
  const [content, count] = [createElement("div"), createElement("span")];
  let maxCount = MAX_LISTED_PROJECTS;
  /** @param {import("./data.js").Session[]} selected */
  const showProjects = (selected) => {
    const ranked = rankProjects(selected);
    const rows = ranked.map(({ project, sessionCount, cost, unpricedTokens }) => {
      const bar = createElement("span", "bar");
      bar.style.width = `${cost ? (100 * cost) / ranked[0].cost : 0}%`;
      const link = createElement(
        "a",
        { href: getProjectHash(project), title: project },
        createElement("span", "name", project || "no project"),
        createElement("span", "note", formatCount(sessionCount, "session")),
        createElement("span", "cost", formatCost(cost, unpricedTokens)),
        bar,
      );
      return createElement("li", "", link);
    });
    count.textContent = formatCount(ranked.length, "project");
    content.replaceChildren(
      createExpandableList("ol", "projects", rows, maxCount, () => {
        maxCount = Infinity;
      }),
    );
  };
  return { element: createCard("Cost by project", count, content), showProjects };
}
