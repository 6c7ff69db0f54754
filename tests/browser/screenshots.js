// Writes screenshots of the demo report into a directory: wide and narrow, light and dark.

import { join } from "node:path";
import { addDemoSessions, launchBrowser, ScratchHome } from "./fixtures.js";

const directory = process.argv[2] ?? ".";
const home = new ScratchHome();
addDemoSessions(home);
const url = home.writeReport("report.html");
const browser = await launchBrowser();
for (const [size, width] of Object.entries({ wide: 1280, narrow: 390 })) {
  for (const scheme of ["light", "dark"]) {
    const page = await browser.newPage();
    await page.emulateTimezone("UTC");
    await page.setViewport({ width, height: size === "wide" ? 1088 : 2000, deviceScaleFactor: 1.5 });
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
    await page.goto(url);
    await page.waitForSelector(".mark");
    await page.screenshot({ path: join(directory, `overview-${size}-${scheme}.png`) });
    await page.click("tbody a");
    await page.waitForSelector(".verdict");
    await page.click("button::-p-text(Open all)");
    await page.screenshot({ path: join(directory, `session-${size}-${scheme}.png`), fullPage: true });
  }
}
await browser.close();
home.remove();
