// Tests of the session table at several viewport widths.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SessionBuilder } from "./fixtures.js";
import { buildReport, getTexts, withPage } from "./helpers.js";

const report = buildReport((home) => {
  for (const [index, replyCount] of [1, 3, 2].entries()) {
    const session = new SessionBuilder(home, "shop", 1.78e9 + index * 999).addPrompt(`${replyCount} replies`);
    for (let reply = 0; reply < replyCount; reply++) session.addReply("Done.");
    session.saveAsEnded("clean_exit", "");
  }
});

test("every column is visible at every width, and tokens sort", async () => {
  for (const width of [390, 959, 960, 1024, 1179, 1180]) {
    await withPage(report, async (page) => {
      await page.setViewport({ width, height: 800 });
      assert.ok(
        await page.$$eval("th button", (buttons) => buttons.every((button) => button.checkVisibility())),
      );
      await page.click("th button::-p-text(Tokens)");
      assert.deepEqual(await getTexts(page, "tbody a"), ["3 replies", "2 replies", "1 replies"], `${width}`);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), 0);
    });
  }
});

test("at 390 px each column heading has an unclipped focus ring and a 44 px target", () =>
  withPage(report, async (page) => {
    await page.setViewport({ width: 390, height: 800 });
    await page.focus(".controls .chip");
    for (const name of await getTexts(page, "th")) {
      await page.keyboard.press("Tab");
      const focused = await page.$eval("th :focus-visible", (button) => {
        const { width, height } = button.getBoundingClientRect();
        const cellOverflow = getComputedStyle(button.parentElement ?? button).overflow;
        return [
          button.textContent,
          getComputedStyle(button).outlineStyle,
          cellOverflow,
          Math.min(width, height) >= 44,
        ];
      });
      assert.deepEqual(focused, [name, "solid", "visible", true]);
    }
  }));
