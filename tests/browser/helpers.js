// Test helpers: a shared browser, and functions that write and inspect a report.

import assert from "node:assert/strict";
import { after } from "node:test";
import { launchBrowser, ScratchHome } from "./fixtures.js";

/** @typedef {import("puppeteer-core").Page} Page */

const browser = await launchBrowser();
after(() => browser.close());

/**
 * Returns the URL of a report on a new home directory that `populate` fills.
 * @param {(home: ScratchHome) => void} populate
 * @param {string[]} options
 */
export function buildReport(populate, ...options) {
  const home = new ScratchHome();
  after(() => home.remove());
  populate(home);
  return home.writeReport("report.html", ...options);
}

/**
 * Opens `url` and runs `callback`. Fails on any console message, page error or request for another URL.
 * @param {string} url
 * @param {(page: Page) => Promise<void>} callback
 */
export async function withPage(url, callback) {
  const page = await browser.newPage();
  /** @type {unknown[]} */
  const errors = [];
  page.on("console", (message) => errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error));
  page.on(
    "request",
    (request) => request.url().split("#")[0] === url.split("#")[0] || errors.push(request.url()),
  );
  await page.setViewport({ width: 1280, height: 900 });
  await page.goto(url);
  await callback(page);
  await page.close();
  assert.deepEqual(errors, []);
}

/**
 * Waits for `selector`, and returns the text of each element that matches it.
 * @param {Page} page
 * @param {string} selector
 */
export async function getTexts(page, selector) {
  await page.waitForSelector(selector);
  return page.$$eval(selector, (elements) => elements.map((element) => element.textContent ?? ""));
}

/**
 * Presses Enter on the button that contains `text`.
 * @param {Page} page
 * @param {string} text
 */
export async function pressButton(page, text) {
  await (await page.waitForSelector(`button::-p-text(${text})`))?.press("Enter");
}

/**
 * Returns whether the element that matches `selector` is visible and vertically within the viewport.
 * @param {Page} page
 * @param {string} selector
 */
export function isInViewport(page, selector) {
  return page.$eval(selector, async (element) => {
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    const { top, bottom } = element.getBoundingClientRect();
    return element.checkVisibility() && top >= 0 && bottom <= innerHeight + 1;
  });
}

/**
 * Types `filterText` into the filter box, and returns the headings of the matching sessions.
 * @param {Page} page
 * @param {string} filterText
 */
export async function applyFilter(page, filterText) {
  await page.click("input", { count: 3 });
  await page.keyboard.type(filterText);
  return page.$$eval("tbody a", (links) => links.map((link) => link.textContent));
}
