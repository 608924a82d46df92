// Reload, Back and a sent address, on the page of the recording that `known_counts` makes.

import assert from "node:assert/strict";
import { details, finish, isInSight, readTable, shownView, showView, visit } from "./open.js";

/** @import { Page } from "playwright-core" */

/** @param {Page} page */
async function shown(page) {
  await page.waitForSelector("body[aria-busy=false]");
  return {
    view: await shownView(page),
    zoom: await details(page),
    search: await page.getByLabel("Search the flame graph").inputValue(),
    selected: await page.locator(".timeline [role=status]").textContent(),
    isTicked: await page.getByRole("checkbox", { name: "second 2" }).isChecked(),
    theme: await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme),
  };
}

/** @param {Page} page */
async function zoomToB(page) {
  await page.locator("canvas").click({ position: { x: 10, y: 50 } });
  assert.match(await details(page), /^b: 40 samples/);
}

/** @param {Page} page */
async function keepsItsPlace(page) {
  await zoomToB(page);
  await page.getByLabel("Search the flame graph").pressSequentially("lea");
  await page.getByRole("checkbox", { name: "second 2" }).check();
  await page.getByRole("slider", { name: "From" }).press("ArrowRight");
  await page.getByRole("button", { name: "Dark theme" }).click();
  await page.waitForURL(/theme=dark/);
  const before = await shown(page);
  assert.match(before.zoom, /^b: 40 samples, 60.00% of all cycles, 75.00% of the selection/);
  assert.deepEqual([before.search, before.isTicked, before.theme], ["lea", true, "dark"]);
  await page.reload();
  assert.deepEqual(await shown(page), before);
  await visit(`page.html${new URL(page.url()).hash}`, async (sent) => assert.deepEqual(await shown(sent), before));

  await showView(page, "Recording");
  assert.match(`${await page.locator(".scope").textContent()}`, /1 thread\. .* This view is of all samples/);
  await page.goBack();
  assert.deepEqual(await shown(page), before);
  // The time, the thread and the whole search are a step each, and the theme is none.
  for (let step = 0; step < 3; step++) await page.goBack();
  const { zoom, search, isTicked, theme } = await shown(page);
  assert.deepEqual(
    [zoom, search, isTicked, theme],
    ["b: 40 samples, 60.00% of all cycles; 0 in itself", "", false, "dark"],
  );
}

/** @param {Page} page */
async function aThreadKeepsTheZoomAndFiltersTheFunctions(page) {
  await zoomToB(page);
  await page.getByRole("checkbox", { name: "first 1" }).check();
  assert.ok(await page.getByText("None of these samples is in the zoomed call of b").isVisible());
  await page.getByRole("checkbox", { name: "second 2" }).check();
  assert.match(await details(page), /^b: 40 samples/);
  await page.getByRole("checkbox", { name: "first 1" }).uncheck();
  await showView(page, "Functions");
  assert.deepEqual(
    (await readTable(page.getByRole("table")))
      .map((it) => `${it.Symbol} ${it.Children} ${it.Self} ${it.Samples}`)
      .sort(),
    ["a 25.00% 25.00% 40", "b 75.00% 0.00% 0", "leaf 75.00% 75.00% 40", "root 100.00% 0.00% 0"],
  );
  // The earlier zoom has no `a`.
  await page.getByRole("link", { name: "a", exact: true }).click();
  assert.match(await details(page), /^a: 40 samples, 20.00% of all cycles, 25.00% of the selection/);
  assert.ok(await isInSight(page.locator(".outline")));
}

/** @param {Page} page */
async function bothHandlesMoveWhereTheyMeet(page) {
  const [from, to] = ["From", "To"].map((name) => page.getByRole("slider", { name, exact: true }));
  await from.press("End");
  const [slices, { x = 0, y = 0, width = 0 }] = [Number(await to.inputValue()), (await from.boundingBox()) ?? {}];
  assert.equal(Number(await from.inputValue()), slices - 1);
  await page.mouse.move(x + 5 + ((width - 10) * (slices - 1)) / slices, y + 7);
  await page.mouse.down();
  await page.mouse.move(x + width / 2, y + 7);
  await page.mouse.up();
  assert.deepEqual([Number(await from.inputValue()), Number(await to.inputValue())], [slices / 2, slices]);
}

await visit("page.html#view=Flame+graph", keepsItsPlace);
await visit("page.html#view=Flame+graph", aThreadKeepsTheZoomAndFiltersTheFunctions, {
  viewport: { width: 900, height: 400 },
});
await visit("page.html#view=Flame+graph", bothHandlesMoveWhereTheyMeet, { viewport: { width: 420, height: 800 } });
const NONSENSE = "view=no&event=99&zoom=99999.x&from=9999&to=-1&threads=7-99999999999&about=no:no";
await visit(`page.html#${NONSENSE}`, async (page) => {
  await showView(page, "Flame graph");
  assert.equal(await details(page), "all: 160 samples, 100.00% of all cycles");
});
await finish();
