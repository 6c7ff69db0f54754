// Tests of the session view.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SessionBuilder } from "./fixtures.js";
import { buildReport, getTexts, isInViewport, pressButton, withPage } from "./helpers.js";

const START_TIMESTAMP = Date.UTC(2026, 2, 2, 12) / 1000;
const LONG_PATH = "/home/ada/shop/packages/storefront/src/components/checkout/Basket.tsx";

const allStepKindsReport = buildReport((home) => {
  const session = new SessionBuilder(home, "shop", START_TIMESTAMP).addPrompt("Cache the prices");
  const options = [{ label: "Redis", description: "Shared" }, { label: "Memory" }];
  const todos = [
    { content: "Read", status: "completed" },
    { content: "Write", status: "in_progress" },
  ];
  session
    .addToolCall(
      "AskUserQuestion",
      { questions: [{ question: "Which store?", options }] },
      "User has answered your questions",
    )
    .extendLastEntry({ toolUseResult: { answers: { "Which store?": "Redis" } } })
    .addToolCall("ExitPlanMode", { plan: "# Cache it\n\n1. Add a map" }, "User has approved your plan.")
    .addToolCall("TodoWrite", { todos }, "Todos have been modified")
    .addToolCall("Read", { file_path: LONG_PATH }, `${"line\n".repeat(200)}a Quince (ripe)\nanother quince`)
    .addPrompt(
      "<task-notification><task-id>b1</task-id><summary>The build finished</summary></task-notification>",
    )
    .addPrompt("<system-reminder>The file was changed</system-reminder>")
    .addPrompt("This session is being continued from a previous conversation.\nWe cached it.")
    .addReply("First line\nsecond line");
  session.ts += 2 * 86400;
  session
    .addPrompt("Go on")
    .addToolCall("Bash", { command: "make" }, "Exit code 137\nKilled")
    .saveAsEnded("oom_killed", "Killed");
});

const longReport = buildReport((home) => {
  const session = new SessionBuilder(home, "shop", START_TIMESTAMP);
  for (let turn = 1; turn <= 1000; turn++) {
    session.addPrompt(`Question ${turn}.`).addToolCall("Bash", { command: `make ${turn}` }, "ok");
    session.addReply(`${"Some words.\n\n".repeat(turn % 7)}Answer ${turn}.`);
  }
  session.saveAsEnded("clean_exit", "");
  new SessionBuilder(home, "shop", START_TIMESTAMP - 999).addPrompt("Another").saveAsEnded("clean_exit", "");
});

const commitReport = buildReport((home) => {
  const session = new SessionBuilder(home, "shop", START_TIMESTAMP).addPrompt("Cache the prices");
  session
    .addToolCall("Write", { file_path: `${session.cwd}/cache.js`, content: "a" }, "File created successfully")
    .addToolCall("Bash", { command: "git commit -m 'Cache it'" }, "[main 1a2b3c4] Cache it\n 1 file changed")
    .saveAsEnded("clean_exit", "");
});

test("details list the changed files and the commits", () =>
  withPage(commitReport, async (page) => {
    assert.deepEqual((await getTexts(page, ".lines, dd .note")).slice(1), [
      "cache.js (new)",
      "Shell commands may have changed more.",
      "1a2b3c4 Cache it",
    ]);
  }));

test("renders plans, questions, answers and todos", () =>
  withPage(allStepKindsReport, async (page) => {
    assert.deepEqual(await getTexts(page, ".question :is(p, li)"), [
      "Which store?",
      "Redis: Shared",
      "Memory",
    ]);
    const [answer, approval] = await getTexts(page, ".answer");
    assert.match(answer, /→ Redis$/);
    assert.match(approval, /Approved\.$/);
    assert.deepEqual(await getTexts(page, ".plan :is(h1, li)"), ["Cache it", "Add a map"]);
    assert.deepEqual(await getTexts(page, "[open] .checklist li:has(:checked)"), ["Read"]);
    assert.deepEqual(await getTexts(page, "[open] .checklist li:not(:has(:checked))"), [
      "Write (in progress)",
    ]);
  }));

test("renders notes and a compaction in order, without their XML tags", () =>
  withPage(allStepKindsReport, async (page) => {
    assert.deepEqual(await getTexts(page, ".short-note, .compaction pre, .compaction + .reply"), [
      "Note The build finished",
      "Note The file was changed",
      "We cached it.",
      "First line\nsecond line\n",
    ]);
    assert.equal((await page.$$(".reply br")).length, 1);
    assert.doesNotMatch((await getTexts(page, "main"))[0], /<task-|<system-|oom_killed/);
  }));

test("the event list has date headings when it spans several days", () =>
  withPage(allStepKindsReport, async (page) => {
    await page.emulateTimezone("UTC");
    await page.reload();
    assert.deepEqual(await getTexts(page, ".event-list .day"), ["Mar 2, 2026", "Mar 4, 2026"]);
  }));

test("find reveals a match inside a collapsed step", () =>
  withPage(allStepKindsReport, async (page) => {
    await page.keyboard.press("/");
    await page.keyboard.type("quince\n");
    assert.deepEqual(await getTexts(page, "[role=status], mark"), ["1 of 2", "Quince"]);
    assert.ok(await isInViewport(page, "mark"));
    await page.keyboard.press("Enter");
    assert.deepEqual(await getTexts(page, "[role=status], mark"), ["2 of 2", "quince"]);
    await page.keyboard.type(" (ripe\n");
    assert.deepEqual(await getTexts(page, "mark"), ["Quince (ripe"]);
  }));

test("a narrow viewport truncates a path's directories but not its file name", () =>
  withPage(allStepKindsReport, async (page) => {
    await page.setViewport({ width: 340, height: 700 });
    const truncation = await page.$$eval(".path span", (spans) =>
      spans.map((part) => [part.textContent, part.scrollWidth > part.clientWidth]),
    );
    assert.deepEqual(truncation, [
      [LONG_PATH.replace("/Basket.tsx", ""), true],
      ["/Basket.tsx", false],
    ]);
  }));

test("the Copy button changes to Copied", () =>
  withPage(allStepKindsReport, async (page) => {
    await page.click(".copyable button");
    await page.waitForSelector("button::-p-text(Copied)");
  }));

test("End shows the last of 3,000 messages", () =>
  withPage(longReport, async (page) => {
    await page.click("tbody a");
    await pressButton(page, "End");
    assert.ok(await isInViewport(page, ".steps > :last-child > :last-child"));
    assert.match((await getTexts(page, ".steps > :last-child > :last-child"))[0], /Answer 1000\./);
  }));

test("restores a conversation's scroll position after navigation and after a reload", () =>
  withPage(longReport, async (page) => {
    await page.click("tbody a");
    await (await page.waitForSelector(".toolbar input"))?.type("make 617\n\n");
    const openInputSelector = "[open] .input";
    assert.ok(await isInViewport(page, openInputSelector));
    await page.goBack();
    await page.waitForSelector("table");
    for (const navigate of [() => page.goForward(), () => page.reload()]) {
      await navigate();
      assert.deepEqual(await getTexts(page, openInputSelector), ["make 617"]);
      assert.ok(await isInViewport(page, openInputSelector));
    }
  }));

test("the toolbar leads back to the top, and to the overview", () =>
  withPage(longReport, async (page) => {
    await page.click("tbody a");
    await pressButton(page, "End");
    await pressButton(page, "Top");
    assert.ok(await isInViewport(page, "h1:focus"));
    await pressButton(page, "End");
    assert.ok(await isInViewport(page, ".toolbar .back"));
    await page.click(".toolbar .back");
    assert.equal((await getTexts(page, "tbody a")).length, 2);
  }));

const markdownReport = buildReport((home) => {
  const session = new SessionBuilder(home, "shop", START_TIMESTAMP);
  session.addPrompt("Implement the following plan:\n\n# Cache the prices");
  for (let number = 1; number <= 11; number++) {
    const input = { file_path: `${session.cwd}/part${number}.js`, content: "a" };
    session.addToolCall("Write", input, "File created successfully");
  }
  const addNotification = (/** @type {string} */ result) =>
    session.addPrompt(
      `<task-notification><task-id>b1</task-id><result>${result}</result></task-notification>`,
    );
  addNotification("a &amp;&amp; Vec&lt;u8&gt; &amp;lt;");
  addNotification("<b> is &lt;b&gt;");
  session.addPrompt("This session is being continued from a previous conversation.\nWe cached it.");
  // The command is recorded after the summary, with the time at which it was typed.
  session.ts -= 12;
  session.addPrompt("<command-name>/compact</command-name>");
  session.ts += 12;
  session
    .addReply("Call `load()` first.\n\nThen call `load()`\nfirst, or **call** it")
    .addPrompt("# Plan\n\nKeep **both** in `src/**/*.js`")
    .addReply(
      `## Done\n\n**Fixed** \`cache.js\`, see [docs](https://example.com). **${"long ".repeat(40)}end**`,
    )
    .saveAsEnded("clean_exit", "");
});

test("find matches a phrase across inline code, with next and previous", () =>
  withPage(markdownReport, async (page) => {
    await page.type(".find input", "call load() first");
    assert.deepEqual(await getTexts(page, "[role=status]"), ["2 found"]);
    await page.click("[aria-label='Next match']");
    assert.deepEqual(await getTexts(page, "[role=status], mark"), ["1 of 2", "Call ", "load()", " first"]);
    await page.click("[aria-label='Next match']");
    assert.deepEqual(await getTexts(page, "[role=status], mark"), ["2 of 2", "call ", "load()", "\nfirst"]);
    await page.click("[aria-label='Previous match']");
    assert.deepEqual(await getTexts(page, "[role=status]"), ["1 of 2"]);
    for (const [query, status] of [
      ["call `load()` first", "2 found"],
      ["first. Then", "Not found"],
    ]) {
      await page.click(".find input", { count: 3 });
      await page.keyboard.type(query);
      assert.deepEqual(await getTexts(page, "[role=status]"), [status]);
    }
  }));

test("a background agent's note has its entities decoded once, unless it was not escaped", () =>
  withPage(markdownReport, async (page) => {
    assert.deepEqual(await getTexts(page, ".short-note"), [
      "Note a && Vec<u8> &lt;",
      "Note <b> is &lt;b&gt;",
    ]);
  }));

test("a prompt that is an accepted plan is rendered as a plan", () =>
  withPage(markdownReport, async (page) => {
    assert.deepEqual(await getTexts(page, ".plan h1"), ["Cache the prices"]);
  }));

test("a compaction follows its command", () =>
  withPage(markdownReport, async (page) => {
    assert.match((await getTexts(page, ".prompt:has(+ .compaction)"))[0], /\/compact$/);
  }));

test("a long list of changed files counts the rest, and expands to all", () =>
  withPage(markdownReport, async (page) => {
    const countFiles = async () =>
      (await getTexts(page, ".lines > div")).filter((text) => /^part/.test(text)).length;
    assert.equal(await countFiles(), 6);
    await pressButton(page, "5 more");
    assert.equal(await countFiles(), 11);
  }));

test("How it ended renders Markdown, even where it is cut", () =>
  withPage(markdownReport, async (page) => {
    const [prompt, reply] = (await getTexts(page, ".event-list li")).slice(-3);
    assert.match(prompt, /prompt: Plan Keep both in src\/\*\*\/\*\.js$/);
    assert.match(reply, /reply: Done Fixed cache\.js, see docs\. long [long ]*…$/);
    assert.deepEqual((await getTexts(page, ".lines > div")).slice(0, 2), [
      "Plan",
      "Keep both in src/**/*.js",
    ]);
  }));
