// The pictures and links on the page of ledger.c, beside what the program is known to do.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import {
  details,
  finish,
  followTo,
  grouped,
  isInSight,
  readTable,
  rowsOf,
  shownView,
  showView,
  visit,
} from "./open.js";

/** @import { Page } from "playwright-core" */

const SOURCE = readFileSync("ledger.c", "utf8").split("\n");
const lineWith = (/** @type {string} */ text) => `ledger.c:${SOURCE.findIndex((line) => line.includes(text)) + 1}`;
const chosenCode = (/** @type {Page} */ page) => page.locator(".listing .chosen .code").textContent();

/** The bytes that each member's boxes cover on the screen. @param {Page} page @param {number} bytesInRow */
async function membersAreWhereTheCompilerPutThem(page, bytesInRow) {
  await showView(page, "Data types");
  const rows = page.locator(".layout").first().locator(".members");
  const boxes = await rows.evaluateAll(
    (all, bytes) =>
      all.flatMap((row, index) => {
        const { left, width } = row.getBoundingClientRect();
        const offset = (/** @type {number} */ x) => index * bytes + Math.round((bytes * (x - left)) / width);
        return Array.from(row.children, (box) => {
          const edges = box.getBoundingClientRect();
          return {
            name: `${box.querySelector("span")?.textContent}`,
            start: offset(edges.left),
            end: offset(edges.right),
          };
        });
      }),
    bytesInRow,
  );
  const members = [...new Set(boxes.map(({ name }) => name).filter((name) => name !== "hole"))].map((name) => {
    const own = boxes.filter((it) => it.name === name);
    return [name, [own[0].start, own.reduce((sum, { start, end }) => sum + end - start, 0)]];
  });
  assert.deepEqual(Object.fromEntries(members), JSON.parse(readFileSync("layout.json", "utf8")));
  const holes = boxes.filter(({ name }) => name === "hole").map(({ start, end }) => [start, end]);
  assert.deepEqual(holes.flat(), [1, 8, 116, 120]);
  assert.equal(await page.locator(".layout").first().locator(".cache-line").count(), 2);
}

/** @param {Page} page */
async function opensOnTheCauses(page) {
  assert.equal(await shownView(page), "Causes");
  const [causes, cards] = [rowsOf("explain"), page.getByRole("article")];
  assert.equal(await cards.count(), causes.length);
  for (const [index, { kind, percent, evidence }] of causes.entries()) {
    const card = cards.nth(index);
    assert.ok((await card.getByRole("heading").textContent())?.startsWith(`${kind}`));
    assert.equal(await card.getByRole("definition").first().textContent(), `${evidence}`.replaceAll("`", ""));
    const [fill, track] = await Promise.all([".fill", ".track"].map((it) => card.locator(it).boundingBox()));
    assert.ok(Math.abs((100 * (fill?.width ?? 0)) / (track?.width ?? 0) - Number(percent)) < 0.5);
  }
  const card = cards.filter({ hasText: "memory in walk" });
  await card.getByRole("link", { name: "Data types" }).click();
  assert.match(`${await page.locator(".layout .marked").textContent()}`, /^next/);
  await page.goBack();
  await card.getByRole("link", { name: lineWith("entry = entry->next") }).click();
  assert.match(`${await chosenCode(page)}`, /entry = entry->next/);
  await followTo(page, "Causes");
  await card.getByRole("link", { name: lineWith("calloc(") }).click();
  assert.match(`${await chosenCode(page)}`, /calloc\(/);
}

/** @param {Page} page */
async function aMemberLeadsToItsSourceAndGraph(page) {
  const member = page.locator(".layout").first().getByRole("link", { name: "next" });
  const own = rowsOf("report --event cpu-clock --sort typeoff --no-children").find((it) =>
    `${it.typeoff}`.includes("(next)"),
  );
  assert.equal(await member.locator(".figure").textContent(), `${Number(own?.percent).toFixed(2)}%`);
  await member.click();
  await followTo(page, "Source");
  assert.match(`${await chosenCode(page)}`, /entry = entry->next/);
  await followTo(page, "Flame graph");
  assert.match(await details(page), /^walk: /);
  await followTo(page, "Data types");
  assert.ok(await isInSight(page.locator(".layout .marked")));
}

/** @param {Page} page */
async function sitesHaveTheirBytes(page) {
  await showView(page, "Allocations");
  const [scratch, kept] = [lineWith("malloc("), lineWith("calloc(")];
  const rows = await readTable(page.getByRole("table"));
  assert.deepEqual(
    rows.slice(0, 2).map((it) => [it.userline, it.Function, it["Allocated bytes"], it["Live bytes"]]),
    [
      [scratch, "churn", "100,000,000", "0"],
      [kept, "fill", "32,000,000", "32,000,000"],
    ],
  );
  const bars = page.getByRole("figure", { name: "Allocated" }).locator(".track span");
  const [longer, shorter] = await bars.evaluateAll((all) => all.map((it) => it.getBoundingClientRect().width));
  assert.equal((shorter / longer).toFixed(2), "0.32");
  await page.getByRole("figure", { name: "Live" }).getByRole("link", { name: "fill" }).click();
  assert.match(await page.getByLabel("Event").inputValue(), /^live-bytes/);
  assert.match(await details(page), /^fill: /);
  await page.goBack();
  await page.getByRole("table").getByRole("link", { name: scratch }).click();
  assert.match(`${await chosenCode(page)}`, /malloc\(1000000\)/);
}

/** @param {Page} page */
async function aWaitLeadsToItsLineAndAThreadToItsGraph(page) {
  await showView(page, "Waits");
  // This line has no samples of its own.
  await page
    .getByRole("figure", { name: "Costliest waits" })
    .getByRole("link", { name: lineWith("usleep(") })
    .click();
  assert.match(`${await chosenCode(page)}`, /usleep\(300000\)/);
  await followTo(page, "Waits");
  const napper = Object(rowsOf("waits")).threads.find(
    (/** @type {{pid: number, tid: number}} */ it) => it.pid !== it.tid,
  );
  const row = page
    .getByRole("figure", { name: "Threads" })
    .getByRole("listitem")
    .filter({ hasText: `ledger ${napper.tid}` });
  const blocked = (100 * napper.blocked_ns) / (napper.blocked_ns + napper.running_ns + napper.runnable_ns);
  assert.equal(await row.locator(".blocked").getAttribute("title"), `blocked: ${blocked.toFixed(2)}%`);
  await row.getByRole("link").click();
  assert.equal(await shownView(page), "Flame graph");
  assert.ok(await page.getByRole("checkbox", { name: `ledger ${napper.tid}` }).isChecked());
  await followTo(page, "Functions");
  const names = (await readTable(page.getByRole("table"))).map((it) => it.Symbol);
  assert.ok(names.includes("nap") && !names.includes("walk"), `${names}`);
}

/** @param {Page} page */
async function instructionsHaveTheirExecutions(page) {
  await showView(page, "Source");
  await page.getByRole("button", { name: /%\s*walk$/ }).click();
  await page.getByRole("button", { name: "Instructions" }).click();
  const shown = (await readTable(page.locator(".listing"))).filter((it) => it.Executions);
  const rows = rowsOf("annotate walk").filter((it) => it.event === "cpu-clock" && it.executions !== null);
  assert.ok(rows.length > 0);
  assert.deepEqual(
    shown.map((it) => [`0x${it.Address}`, it.Executions]),
    rows.map((it) => [it.address, grouped(it.executions)]),
  );
}

/** @param {Page} page */
async function theSourceKeepsItsPlace(page) {
  await showView(page, "Source");
  await page.getByRole("navigation", { name: "Hottest functions" }).getByRole("button").nth(1).click();
  const second = await page.locator(".source h3").textContent();
  await page.reload();
  assert.equal(await page.locator(".source h3").textContent(), second);
  await page.getByRole("button", { name: /%\s*walk$/ }).click();
  await page.getByRole("button", { name: "Instructions" }).click();
  const listing = page.getByRole("region", { name: "Listing" });
  await listing.evaluate((it) => {
    const scrolled = new Promise((done) => it.addEventListener("scroll", done));
    it.scrollTop = it.scrollTop === 7 ? 8 : 7;
    return scrolled;
  });
  const top = await listing.evaluate((it) => it.scrollTop);
  await showView(page, "Functions");
  await showView(page, "Source");
  assert.equal(await listing.evaluate((it) => it.scrollTop), top);
  await page.reload();
  assert.equal(await page.locator(".source h3").textContent(), "walk");
  assert.equal(await page.getByRole("button", { name: "Instructions" }).getAttribute("aria-pressed"), "true");
}

await visit("page.html", async (page) => {
  assert.match(await page.title(), /^ledger word.{0,70}… – skidless$/);
  await opensOnTheCauses(page);
  await membersAreWhereTheCompilerPutThem(page, 64);
  for (const check of [aMemberLeadsToItsSourceAndGraph, sitesHaveTheirBytes, aWaitLeadsToItsLineAndAThreadToItsGraph]) {
    await check(page);
  }
  await instructionsHaveTheirExecutions(page);
});
await visit("page.html", theSourceKeepsItsPlace, { viewport: { width: 1000, height: 150 } });
await visit(
  "page.html",
  async (page) => {
    await membersAreWhereTheCompilerPutThem(page, 16);
    for (const view of await page.getByRole("tab").allTextContents()) {
      await showView(page, view);
      const cut = await page
        .locator(".sortable a .clipped, .thread .clipped")
        .evaluateAll((all) =>
          all
            .filter(
              (it) => it.clientWidth < Math.min(it.scrollWidth, 200) || it.getBoundingClientRect().right > innerWidth,
            )
            .map((it) => it.textContent),
        );
      assert.deepEqual(cut, [], view);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${view} is too wide`);
    }
  },
  { viewport: { width: 420, height: 800 } },
);
await finish();
