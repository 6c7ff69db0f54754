// Drives the report in headless Chromium.

import assert from "node:assert/strict";
import { test } from "node:test";
import { addDemoSessions, SessionBuilder } from "./fixtures.js";
import { buildReport, getTexts, pressButton, withPage } from "./helpers.js";

const INJECTED_MARKUP = `</script><script>document.title = "ran"</script><img src="http://127.0.0.1:9/a" onerror="document.title = 'ran'">

![b](http://127.0.0.1:9/b) [c](javascript:document.title='ran') <svg onload="document.title = 'ran'"> <!-- \x1b]0;x\x07`;

const demoReport = buildReport(addDemoSessions);

test("filtering, opening a session and returning work by keyboard", () =>
  withPage(demoReport, async (page) => {
    await page.keyboard.press("/");
    await page.keyboard.type("billing TWICE");
    assert.deepEqual(await getTexts(page, "tbody a"), ["Stop refunding twice when the gateway times out"]);
    while (!(await page.$("tbody a:focus"))) await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    assert.match((await getTexts(page, ".verdict"))[0], /memory.*claude --resume/is);
    const killed = await page.$(".screen ::-p-text(Killed)");
    assert.equal(await killed?.evaluate((span) => getComputedStyle(span).color), "rgb(255, 123, 114)");
    assert.deepEqual(await getTexts(page, ".reply strong"), ["retry job"]);
    assert.equal(await page.$eval(".diff", (diff) => diff.checkVisibility()), false);
    await pressButton(page, "Open all");
    assert.ok(await page.$eval(".diff", (diff) => diff.checkVisibility()));
    assert.equal((await getTexts(page, ".diff .added")).length, 2);
    assert.match((await getTexts(page, ".subagent .reply"))[0], /the webhook/);
    await page.keyboard.press("Escape");
    assert.equal((await getTexts(page, "tbody a:focus")).length, 1);
    assert.deepEqual(await getTexts(page, "[role=status]"), ["1 session"]);
  }));

test("the table sorts, a last call filters it, and a timeline bar opens its session", () =>
  withPage(demoReport, async (page) => {
    await page.click("th.project button");
    assert.equal((await getTexts(page, "td.project"))[0], "billing");
    await page.click("th.project button");
    assert.equal((await getTexts(page, "td.project"))[0], "storefront");
    const [, bad] = (await getTexts(page, ".last-call"))[0].match(/(\d+) of/) ?? [];
    await page.click(".last-call");
    assert.deepEqual(await getTexts(page, "[role=status]"), [`${bad} sessions`]);
    const lanes = await page.$(".chart");
    await lanes?.click({ offset: { x: ((await lanes.boundingBox())?.width ?? 0) - 1, y: 13 } });
    await page.waitForSelector(".verdict");
    assert.match(await page.title(), /refunding twice/);
  }));

test("fits a narrow viewport, and has light and dark themes", () =>
  withPage(demoReport, async (page) => {
    await page.setViewport({ width: 340, height: 700 });
    const getOverflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    const getBackgroundColor = () =>
      page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
    assert.equal(await getBackgroundColor(), "rgb(15, 17, 21)");
    await page.click("#theme");
    assert.equal(await getBackgroundColor(), "rgb(246, 246, 243)");
    assert.equal(await getOverflow(), 0);
    await page.click("tbody a");
    await pressButton(page, "Open all");
    assert.equal(await getOverflow(), 0);
  }));

test("HTML in a transcript is rendered as text", async () => {
  const url = buildReport((home) => {
    new SessionBuilder(home, "calm", 1.78e9).addPrompt("Nothing here").saveAsEnded("clean_exit", "");
    new SessionBuilder(home, "<img src=x>", 1.781e9)
      .addPrompt(INJECTED_MARKUP)
      .addReply(INJECTED_MARKUP)
      .addSubagent(INJECTED_MARKUP, INJECTED_MARKUP)
      .addToolCall(
        "Edit",
        { file_path: INJECTED_MARKUP, old_string: "", new_string: INJECTED_MARKUP },
        INJECTED_MARKUP,
      )
      .addToolCall(INJECTED_MARKUP, { command: INJECTED_MARKUP }, INJECTED_MARKUP)
      .saveAsEnded("abrupt", INJECTED_MARKUP);
  });
  await withPage(url, async (page) => {
    const activeContentSelector = "main :is(script, img, iframe, [onload], [onerror], a:not([href^='#']))";
    assert.equal(await page.$(activeContentSelector), null);
    await page.click("tbody a");
    await pressButton(page, "Open all");
    assert.equal(await page.$(activeContentSelector), null);
    assert.notEqual(await page.title(), "ran");
    assert.match((await getTexts(page, ".reply"))[0], /<script>document.title/);
  });
});

test("renders an empty archive, and a single session with no times", async () => {
  await withPage(
    buildReport(() => {}),
    async (page) => assert.deepEqual(await getTexts(page, ".empty"), ["No session matches."]),
  );
  await withPage(
    buildReport((home) =>
      home.writeFile(".claude/projects/-a/1.jsonl", '{"type":"user","message":{"content":"Hi"}}\n'),
    ),
    async (page) => assert.deepEqual(await getTexts(page, ".prompt"), ["You Hi"]),
  );
});

test("ten thousand sessions keep the document small", (context) => {
  const events = Array.from({ length: 10_000 }, (_, index) => {
    const [id, ts] = [`s${index}x`, 1.75e9 + index * 3000];
    const reason = index % 9 ? "clean_exit" : "abrupt";
    return [
      { ts, event: "created", id, name: id, cwd: `/work/p${index % 30}` },
      { ts: ts + 900, event: "gone", id, name: id, reason, death_ts: ts + 900 },
    ];
  });
  return withPage(
    buildReport((home) => home.appendEvents(events.flat())),
    async (page) => {
      assert.deepEqual(await getTexts(page, "[role=status]"), ["1–50 of 10,000 sessions"]);
      assert.ok((await page.$$eval("main *", (elements) => elements.length)) < 2000);
      const loadSeconds = (await page.metrics()).TaskDuration ?? 0;
      await page.type("input", "s7777x");
      assert.deepEqual(await getTexts(page, "tbody a"), ["s7777x"]);
      const typingSeconds = ((await page.metrics()).TaskDuration ?? 0) - loadSeconds;
      context.diagnostic(
        `opened in ${loadSeconds.toFixed(2)} s; six keys took ${typingSeconds.toFixed(2)} s`,
      );
    },
  );
});
