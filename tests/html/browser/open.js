// Opens a file in the machine's own Chromium, and watches what it does.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @import { Locator, Page } from "playwright-core" */

const PATIENCE = 60_000;
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});

/**
 * Fails if the page logs an error, throws, or asks for anything but itself.
 * @param {string} place A file, and after a # what it shows.
 * @param {(page: Page) => Promise<void>} use
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function visit(place, use, options) {
  const [file, fragment] = place.split("#");
  const page = await browser.newPage({ viewport: { width: 1366, height: 800 }, offline: true, ...options });
  const url = pathToFileURL(resolve(file)).href;
  /** @type {string[]} */
  const troubles = [];
  page.setDefaultTimeout(PATIENCE);
  page.on("console", (message) => message.type() === "error" && troubles.push(message.text()));
  page.on("pageerror", (error) => troubles.push(`${error.stack}`));
  page.on("request", (request) => request.url().split("#")[0] !== url && troubles.push(`asked for ${request.url()}`));
  await page.goto(fragment ? `${url}#${fragment}` : url);
  if (file.endsWith(".html")) await page.waitForSelector("body[aria-busy=false]");
  assert.deepEqual(troubles, []);
  await use(page);
  assert.deepEqual(troubles, []);
  await page.close();
}

export const finish = () => browser.close();

/** What a command of ours says as JSON. @param {string} command @returns {Record<string, string | number | null>[]} */
export function rowsOf(command) {
  const words = [...command.split(" "), "--format", "json"];
  return JSON.parse(execFileSync(`${process.env.SKIDLESS}`, words, { encoding: "utf8", stdio: "pipe" }));
}

/** @param {Page} page @param {string} name */
export const showView = (page, name) => page.getByRole("tab", { name }).click();

/** @param {Page} page */
export const shownView = (page) => page.getByRole("tab", { selected: true }).textContent();

/** Follows the bar's link to a view. @param {Page} page @param {string} name */
export const followTo = (page, name) =>
  page.getByRole("navigation", { name: "Following" }).getByRole("link", { name }).click();

/** Whether all of it is in the window, and not under the bar. @param {Locator} element */
export const isInSight = (element) =>
  element.evaluate((it) => {
    const { top, bottom } = it.getBoundingClientRect();
    return (
      top >= 0 && bottom <= (document.querySelector(".subject:has(a)")?.getBoundingClientRect().top ?? innerHeight)
    );
  });

/** Each row's cells by their headings. @param {Locator} table */
export const readTable = (table) =>
  table.evaluate((/** @type {HTMLTableElement} */ { rows }) => {
    const [titles = [], ...body] = Array.from(rows, (row) => Array.from(row.cells, (cell) => cell.textContent));
    return body.map((cells) => Object.fromEntries(cells.map((cell, index) => [titles[index], cell])));
  });

/** @param {unknown} count */
export const grouped = (count) => Number(count).toLocaleString("en-US");

/** What the flame graph says of the frame that it is on. @param {Page} page */
export const details = async (page) =>
  `${await page.locator(".details code").textContent()}: ${await page.locator(".details .figures").textContent()}`;
