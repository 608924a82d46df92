// Uses the page of the recording that `known_counts` makes.

import assert from "node:assert/strict";
import { details, finish, readTable, rowsOf, showView, visit } from "./open.js";

/** @import { Page } from "playwright-core" */

/** @param {Page} page @param {string} keys */
async function press(page, keys) {
  for (const key of keys.split(" ")) await page.keyboard.press(key);
  return details(page);
}

/** @param {Page} page @param {number} share @param {number} row */
async function point(page, share, row) {
  const { width = 0 } = (await page.locator("canvas").boundingBox()) ?? {};
  return { position: { x: width * share, y: row * 20 + 10 } };
}

/** @param {Page} page */
async function zoomsSearchesAndInverts(page) {
  const canvas = page.locator("canvas");
  assert.equal(await details(page), "all: 160 samples, 100.00% of all cycles");
  await canvas.hover(await point(page, 0.1, 3));
  assert.equal(await details(page), "leaf: 40 samples, 60.00% of all cycles; 40 in itself");
  await canvas.click(await point(page, 0.7, 2));
  assert.equal(await details(page), "a: 120 samples, 40.00% of all cycles; 40 in itself");
  await canvas.hover(await point(page, 0.1, 3));
  assert.equal(await details(page), "leaf: 80 samples, 20.00% of all cycles; 80 in itself");
  await page.getByRole("button", { name: "Zoom out" }).click();
  for (const [query, found] of Object.entries({
    LEAF: "120 samples, 80.00% of all cycles",
    "^(a|leaf)$": "160 samples, 100.00% of all cycles",
    "(": "0 samples, 0.00% of all cycles",
  })) {
    await page.getByLabel("Search the flame graph").fill(query);
    assert.equal(await page.locator(".matches").textContent(), `Matches: ${found}`);
  }
  await page.getByLabel("Search the flame graph").fill("");
  await page.getByRole("button", { name: "Inverted" }).click();
  await canvas.focus();
  assert.equal(await press(page, "ArrowDown"), "leaf: 120 samples, 80.00% of all cycles");
  assert.equal(await press(page, "ArrowDown ArrowRight ArrowDown"), "root: 80 samples, 20.00% of all cycles");
  await page.getByRole("button", { name: "Top down" }).click();
}

/** @param {Page} page */
async function selectsTimesAndThreads(page) {
  const { x = 0, y = 0, width = 0 } = (await page.locator(".strip").first().boundingBox()) ?? {};
  await page.mouse.move(x + width * 0.51, y + 5);
  await page.mouse.down();
  await page.mouse.move(x + width * 0.74, y + 5);
  await page.mouse.up();
  assert.equal(await details(page), "all: 40 samples, 60.00% of all cycles, 100.00% of the selection");
  await page.getByRole("slider", { name: "From" }).focus();
  assert.match(await press(page, "Home"), /^all: 120 samples, 80.00% of all cycles/);
  await page.getByRole("checkbox", { name: "first 1" }).focus();
  assert.match(await press(page, "Space"), /^all: 80 samples, 20.00% of all cycles/);
  await page.getByRole("button", { name: "Clear selection" }).click();
  assert.equal(await details(page), "all: 160 samples, 100.00% of all cycles");
}

/** @param {Page} page */
async function hasTheReportsTables(page) {
  const rows = rowsOf("report --kallsyms kallsyms --sort sym --children");
  await showView(page, "Functions");
  for (const [index, event] of [
    [1, "faults"],
    [0, "cycles"],
  ]) {
    await page.getByLabel("Event").selectOption({ index: Number(index) });
    const shown = (await readTable(page.getByRole("table"))).map((it) => [it.Symbol, it.Self, it.Samples, it.Children]);
    const percent = (/** @type {unknown} */ share) => `${Number(share).toFixed(2)}%`;
    const own = rows.filter((it) => it.event === event);
    const expected = own.map((it) => [it.sym, percent(it.self_percent), `${it.self_samples}`, percent(it.percent)]);
    assert.deepEqual(shown.sort(), expected.sort());
  }
  for (const [column, order] of [
    ["Symbol", "a b leaf root"],
    ["Symbol", "root leaf b a"],
    ["Children", "root leaf b a"],
    ["Samples", "leaf a"],
  ]) {
    await page.getByRole("button", { name: `${column}`, exact: true }).press("Enter");
    const names = (await readTable(page.getByRole("table"))).map((it) => it.Symbol).join(" ");
    assert.ok(names.startsWith(`${order}`), `by ${column}: ${names}`);
  }
  await page.getByRole("link", { name: "b", exact: true }).click();
  assert.equal(await page.locator(".matches").textContent(), "In all its calls: 40 samples, 60.00% of all cycles");
}

/** @param {Page} page */
async function worksByKeyboard(page) {
  const focus = () =>
    page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.textContent ?? "");
  const theme = () => page.evaluate(() => getComputedStyle(document.documentElement).colorScheme);
  assert.equal(await theme(), "dark");
  await press(page, "Tab Enter");
  assert.equal(await theme(), "light");
  for (let stop = 0; stop < 30 && !(await focus()).startsWith("Flame graph. "); stop++) await press(page, "Tab");
  assert.equal(
    await press(page, "ArrowDown ArrowDown ArrowRight Enter"),
    "a: 120 samples, 40.00% of all cycles; 40 in itself",
  );
  assert.equal(await page.getByRole("button", { name: "Zoom out" }).isEnabled(), true);
  assert.equal(await press(page, "Escape"), "all: 160 samples, 100.00% of all cycles");
  await press(page, "/ b");
  assert.equal(await page.locator(".matches").textContent(), "Matches: 40 samples, 60.00% of all cycles");
  await page.getByRole("tab", { selected: true }).press("End");
  assert.equal(await focus(), "Recording");
  for (const tab of await page.getByRole("tab").all()) {
    await tab.click();
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page is too wide");
  }
}

await visit("page.html#view=Flame+graph", async (page) => {
  for (const check of [zoomsSearchesAndInverts, selectsTimesAndThreads, hasTheReportsTables]) await check(page);
});
await visit("page.html#view=Flame+graph", worksByKeyboard, {
  colorScheme: "dark",
  viewport: { width: 400, height: 800 },
});
await visit("hostile.html#view=Flame+graph", async (page) => {
  const name = `${process.env.HOSTILE}`;
  assert.ok((await page.locator(".thread label").textContent())?.startsWith(name));
  assert.ok((await page.locator(".event").textContent())?.startsWith(name));
  await page.locator("canvas").focus();
  assert.equal(await press(page, "ArrowDown"), `${name}\\u{202e}: 9 samples, 100.00% of all ${name}; 9 in itself`);
  for (const tab of await page.getByRole("tab").all()) {
    await tab.click();
    assert.ok((await page.getByRole("tabpanel").textContent())?.includes(name));
    assert.equal(await page.locator("img").count(), 0);
  }
});
await visit(
  `hostile.html#${new URLSearchParams({ about: `function:${process.env.HOSTILE}<img>`, view: "<img>" })}`,
  async (page) => {
    assert.ok((await page.locator(".subject").textContent())?.includes(`${process.env.HOSTILE}<img>`));
    assert.equal(await page.locator("img").count(), 0);
  },
);
await visit("empty.html", async (page) => {
  assert.match(`${await page.getByLabel("Findings").textContent()}`, /no sample matches/);
  assert.doesNotMatch(`${await page.getByLabel("Findings").textContent()}`, /17 bursts/);
  assert.match(`${await page.locator("header").textContent()}`, /selected by report --where period>9/);
  const finding = page.getByText("no sample matches");
  await page.getByText(/^\d warning/).click();
  assert.ok(!(await finding.isVisible()));
});
await finish();
