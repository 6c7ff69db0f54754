// Tests of the overview's totals, and of the ranking of projects.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SessionBuilder } from "./fixtures.js";
import { applyFilter, buildReport, getTexts, isInViewport, pressButton, withPage } from "./helpers.js";

const START_TIMESTAMP = Date.UTC(2026, 2, 2, 12) / 1000;

// Project `p&N` has N replies. Project `p&1` also has the most sessions.
const report = buildReport((home) => {
  for (let number = 1; number <= 12; number++) {
    const session = new SessionBuilder(home, `p&${number}`, START_TIMESTAMP + number * 999);
    session.addPrompt(number % 2 ? "Odd task" : "Even task");
    for (let reply = 0; reply < number; reply++) session.addReply("Done.");
    session.saveTranscript();
  }
  new SessionBuilder(home, "p&1", START_TIMESTAMP).addPrompt("Nothing").saveTranscript();
});

test("every project is ranked by cost, and is a link that filters the table", () =>
  withPage(report, async (page) => {
    await pressButton(page, "5 more");
    const expected = Array.from({ length: 12 }, (_, index) => `p&${12 - index}`);
    assert.deepEqual(await getTexts(page, ".projects a .name"), expected);
    const [highestCost] = await getTexts(page, ".projects .cost");
    assert.equal(highestCost, (await getTexts(page, "td.cost"))[0]);
    await page.click(".projects li:last-child a");
    assert.deepEqual(await getTexts(page, "tbody a:focus"), ["Odd task"]);
    assert.ok(await isInViewport(page, "tbody a:focus"));
    assert.deepEqual(await getTexts(page, "td.project"), ["p&1", "p&1"]);
    assert.deepEqual(await getTexts(page, ".projects a .name"), expected);
  }));

test("a project's link works in a new tab", () =>
  withPage(`${report}#project=p%2612`, async (page) => {
    assert.deepEqual(await getTexts(page, "td.project"), ["p&12"]);
  }));

test("totals follow the filter until it is cleared", () =>
  withPage(report, async (page) => {
    const getTotals = () => getTexts(page, ".metrics .value");
    const unfiltered = await getTotals();
    await applyFilter(page, "project=p&12");
    const [tokens, cost] = (await getTexts(page, "td.number")).slice(1);
    assert.deepEqual(await getTotals(), ["1", "0", tokens, cost, "0"]);
    assert.deepEqual(await getTexts(page, ".total-cost"), [` · ${cost}`]);
    await applyFilter(page, "odd");
    assert.deepEqual(await getTexts(page, ".projects .name"), ["p&11", "p&9", "p&7", "p&5", "p&3", "p&1"]);
    await pressButton(page, "Filtered to 6 of 13");
    assert.deepEqual(await getTotals(), unfiltered);
  }));

test("the cost axis fits a total of a few cents", () =>
  withPage(report, async (page) => {
    await applyFilter(page, "project=p&12");
    const labels = await getTexts(page, "[aria-label^=Cost] text[text-anchor=end]");
    assert.deepEqual(labels, ["$0", "$0.04", "$0.08"]);
  }));
