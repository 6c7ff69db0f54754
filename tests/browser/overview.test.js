// Tests of the overview.

import assert from "node:assert/strict";
import { test } from "node:test";
import { addDemoSessions, SessionBuilder } from "./fixtures.js";
import { applyFilter, buildReport, getTexts, isInViewport, pressButton, withPage } from "./helpers.js";

const DAY_SECONDS = 86400;
const START_TIMESTAMP = Date.UTC(2026, 2, 2, 12) / 1000;

const demoReport = buildReport(addDemoSessions);
const partialReport = buildReport(
  (home) => {
    const audioSession = new SessionBuilder(home, "api", START_TIMESTAMP)
      .addPrompt("Record sound")
      .addReply("Use an **Audio**Worklet & a `<b>`.");
    audioSession.addSubagent("Look around", "It has a ringbuffer.").saveAsEnded("clean_exit", "");
    home.appendEvents([
      { ts: START_TIMESTAMP + 999, event: "labeled", id: audioSession.id.slice(0, 8), label: "keeper" },
    ]);
    new SessionBuilder(home, "api", START_TIMESTAMP - DAY_SECONDS)
      .addPrompt("Too long")
      .addReply("padding ".repeat(150_000))
      .saveAsEnded("clean_exit", "");
    const unpriced = new SessionBuilder(home, "api gateway", START_TIMESTAMP - 200 * DAY_SECONDS);
    unpriced.model = "unknown-model";
    unpriced.addPrompt("Route calls").addReply("Done.").saveAsEnded("clean_exit", "");
  },
  "--budget",
  "1",
);

test("the filter matches message text, and shows a search command for omitted conversations", () =>
  withPage(partialReport, async (page) => {
    for (const filterText of ["AudioWorklet", "ringbuffer", '"& a <b>"']) {
      assert.deepEqual(await applyFilter(page, filterText), ["keeper"], filterText);
    }
    assert.deepEqual(await applyFilter(page, "strong"), []);
    assert.deepEqual(await applyFilter(page, "project=api it's $HOME"), []);
    assert.match((await getTexts(page, ".hint"))[0], /text of 1 session is not in this file/);
    assert.deepEqual(await getTexts(page, ".hint code"), [
      "xa-archive search 'it'\\''s $HOME' --where project=api",
    ]);
    await applyFilter(page, "ringbuffer");
    await page.click("tbody a");
    await (await page.waitForSelector(".toolbar input"))?.press("Enter");
    assert.deepEqual(await getTexts(page, "mark"), ["ringbuffer"]);
  }));

test("project= and a click on a lane's label each select exactly one project", () =>
  withPage(partialReport, async (page) => {
    assert.equal((await applyFilter(page, "api")).length, 3);
    assert.deepEqual(await applyFilter(page, "project=api"), ["keeper", "Too long"]);
    await page.click(".chart", { offset: { x: 10, y: 39 } });
    assert.deepEqual(await getTexts(page, "tbody a:focus"), ["Route calls"]);
    assert.deepEqual(await getTexts(page, "td.project"), ["api gateway"]);
    assert.equal(await page.$eval("input", (input) => input.value), 'project="api gateway"');
  }));

test("the table shows which conversations are embedded, and a title beside a label", () =>
  withPage(partialReport, async (page) => {
    assert.deepEqual(await getTexts(page, "td.text"), ["here", "left out", "here"]);
    assert.match((await getTexts(page, ".omitted"))[0], /1 of 3 was left out/);
    await pressButton(page, "Can be read here");
    assert.deepEqual(await getTexts(page, "td.heading"), ["keeper Record sound", "Route calls"]);
  }));

test("costs are marked as estimates, and unknown models as unpriced", () =>
  withPage(partialReport, async (page) => {
    assert.deepEqual(await getTexts(page, "td.cost"), ["~$0.03", "~$0.01", "unpriced"]);
    assert.match((await getTexts(page, ".metrics"))[0], /Cost~\$0\.03\d.*tokens are unpriced/);
  }));

test("axis labels include the year when a chart spans a long period", () =>
  withPage(partialReport, async (page) => {
    await page.waitForSelector(".mark");
    const charts = await getTexts(page, ".chart svg");
    assert.deepEqual(
      charts.map((labels) => / 2025/.test(labels)),
      [true, true, true, true],
    );
  }));

test("live sessions show their activity, with waiting ones first", () =>
  withPage(
    buildReport((home) => {
      const now = Date.now() / 1000;
      new SessionBuilder(home, "a", now - 90)
        .addPrompt("Clean up")
        .addToolCall("Bash", { command: "rm -r build" })
        .saveAsLive("waiting");
      new SessionBuilder(home, "b", now - 60)
        .addPrompt("Run the tests")
        .addToolCall("Bash", { command: "make test" })
        .saveAsLive("busy");
    }),
    async (page) => {
      const [waiting, working] = await getTexts(page, ".live li");
      assert.match(waiting, /^Waiting for permission · .*Clean upBash: rm -r build$/);
      assert.match(working, /^Working in a tool · .*Run the testsBash: make test$/);
      await pressButton(page, "Needs you");
      assert.deepEqual(await getTexts(page, "tbody a"), ["Clean up"]);
    },
  ));

test("a reload keeps the filter, the order, the page, the theme and the scroll", () =>
  withPage(demoReport, async (page) => {
    await page.click("#theme");
    await applyFilter(page, "branch=main");
    await pressButton(page, "Ended well");
    await page.click("th.project button");
    await pressButton(page, "Next");
    const getViewState = async () => [
      await getTexts(page, "[role=status], tbody tr, [aria-sort], [aria-pressed=true]:not([hidden])"),
      await page.evaluate(() => [
        scrollY,
        document.querySelector("input")?.value,
        getComputedStyle(document.body).color,
      ]),
    ];
    const before = await getViewState();
    assert.match(String(before[0][0]), /^Filtered to/);
    assert.match(String(before[0][1]), /^51–100 of/);
    await page.reload();
    assert.deepEqual(await getViewState(), before);
  }));

test("focus moves to the first row after paging, and to a tone chip after clearing a command", () =>
  withPage(demoReport, async (page) => {
    await pressButton(page, "Next");
    assert.ok(await isInViewport(page, "tbody tr:first-child a:focus"));
    await page.click(".last-call");
    await pressButton(page, "after");
    assert.deepEqual(await getTexts(page, ":focus"), ["Ended badly"]);
  }));

test("a link to an unknown session shows a not-found notice", () =>
  withPage(`${demoReport}#local/no%20such%ZZ`, async (page) => {
    assert.match((await getTexts(page, ".not-found"))[0], /not in this file.*--session 'local:no such%ZZ'/);
    await page.click("tbody a");
    await page.waitForSelector(".verdict");
    assert.equal(await page.$(".not-found"), null);
  }));

const twoAgentReport = buildReport((home) => {
  new SessionBuilder(home, "api", START_TIMESTAMP)
    .addPrompt("Ask Claude")
    .addReply("Done.")
    .saveAsEnded("clean_exit", "");
  const id = "019cae6a-5000-7000-8000-000000000000";
  const lines = [
    ["session_meta", { id, cwd: "/home/ada/api", originator: "codex_exec" }],
    ["event_msg", { type: "user_message", message: "Ask Codex" }],
  ].map(([type, payload]) => `${JSON.stringify({ timestamp: "2026-03-02T12:00:00Z", type, payload })}\n`);
  home.writeFile(`.codex/sessions/2026/03/02/rollout-2026-03-02T12-00-00-${id}.jsonl`, lines.join(""));
});

test("`agent=` keeps one agent's sessions", () =>
  withPage(twoAgentReport, async (page) => {
    assert.deepEqual(await applyFilter(page, "agent=codex"), ["Ask Codex"]);
    assert.deepEqual(await applyFilter(page, "agent=claude"), ["Ask Claude"]);
  }));

const troubleReport = buildReport(
  (home) => {
    const padding = "padding ".repeat(50_000);
    const createSession = (/** @type {string} */ prompt, /** @type {number} */ day) =>
      new SessionBuilder(home, "cli", START_TIMESTAMP + day * DAY_SECONDS)
        .addPrompt(prompt)
        .addReply(padding);
    createSession("Uneventful", 3).addReply(padding).saveAsEnded("clean_exit", "");
    createSession("Port the recorder", 2)
      .addReply("The AudioWorklet runs.")
      .addReply(padding)
      .saveAsEnded("clean_exit", "");
    const orphan = new SessionBuilder(home, "old", START_TIMESTAMP).addPrompt("Look").addReply(padding);
    const lines = orphan.entries.map((entry) => `${JSON.stringify({ ...entry, isSidechain: true })}\n`);
    home.writeFile(`${orphan.path}/subagents/agent-a1.jsonl`, lines.join(""));
  },
  "--budget",
  "1",
);

test("the filter matches the postmortem of an omitted conversation, and a project in any case", () =>
  withPage(troubleReport, async (page) => {
    assert.deepEqual(await applyFilter(page, "AudioWorklet"), ["Port the recorder"]);
    assert.deepEqual(await getTexts(page, "td.text"), ["left out"]);
    assert.equal((await applyFilter(page, "project=CLI")).length, 2);
  }));

test("a session that had trouble is embedded before newer uneventful ones", () =>
  withPage(
    buildReport(
      (home) => {
        for (const day of [0, 1, 2]) {
          const session = new SessionBuilder(home, "cli", START_TIMESTAMP + day * DAY_SECONDS);
          session.addPrompt(`Day ${day}`).addReply("padding ".repeat(50_000));
          if (day === 0) session.addPrompt("Go on").addPrompt("[Request interrupted by user]");
          session.saveTranscript();
        }
      },
      "--budget",
      "1",
    ),
    async (page) => {
      assert.deepEqual(await getTexts(page, "td.text"), ["here", "left out", "here"]);
      await pressButton(page, "Had trouble");
      await page.click("tbody a");
      assert.match((await getTexts(page, ".prompt"))[0], /Day 0$/);
    },
  ));

test("a missing transcript is not blamed on the size budget", () =>
  withPage(troubleReport, async (page) => {
    await applyFilter(page, "project=old");
    assert.deepEqual(await getTexts(page, "td.text"), ["deleted"]);
    await page.click("tbody a");
    assert.match((await getTexts(page, ".missing"))[0], /deleted before it could be archived/);
    assert.doesNotMatch((await getTexts(page, "main"))[0], /limited to/);
  }));
