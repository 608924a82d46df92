// Compares each view of precise data with what its own command says.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { finish, grouped, readTable, rowsOf, showView, visit } from "./open.js";

/** @param {unknown} share */
const percent = (share) => `${Number(share).toFixed(2)}%`;

await visit("source.html", async (page) => {
  const tabs = ["Causes", "Flame graph", "Functions", "Source", "Data types", "Recording"];
  assert.deepEqual(await page.getByRole("tab").allTextContents(), tabs);
  await showView(page, "Source");
  await page.getByRole("button", { name: "seventy" }).click();
  const samples = rowsOf("report -i source.data --sort sym").find((row) => row.sym === "seventy")?.samples;
  assert.match(`${await page.locator(".hottest").textContent()}`, /^100\.00%9.*void seventy\(long unit\)/);
  assert.match(`${await page.locator(".hottest").getAttribute("title")}`, new RegExp(`^${grouped(samples)} sample`));
  const offset = await page.getByRole("region", { name: "Listing" }).evaluate((scroller) => {
    scroller.style.maxHeight = "80px";
    scroller.scrollTop = scroller.scrollHeight;
    const top = scroller.querySelector(".file")?.getBoundingClientRect().top ?? Number.NaN;
    return scroller.scrollTop > 0
      ? top - (scroller.querySelector("thead th")?.getBoundingClientRect().bottom ?? 0)
      : Number.NaN;
  });
  assert.ok(Math.abs(offset) < 2, `the file's name is ${offset} pixels from the titles`);
  assert.equal(await page.getByText("is not precise").count(), 1);
});

await visit("memory.html", async (page) => {
  await showView(page, "Memory");
  const [level] = rowsOf("mem report -i memory.data --sort mem");
  const [shown] = await readTable(page.getByRole("table", { name: "By level" }).first());
  assert.deepEqual(
    [shown.Memory, shown.Samples, shown.p50],
    [level?.mem, grouped(level?.samples), grouped(level?.weight_p50)],
  );
  const bars = await page.getByRole("table", { name: "all code" }).first().locator("tr").all();
  const counts = await Promise.all(bars.map((bar) => bar.getAttribute("title")));
  const timed = rowsOf("report -i memory.data --sort event --where weight>0")[0]?.samples;
  assert.equal(
    counts.reduce((sum, count) => sum + Number(count?.replace(/\D/g, "")), 0),
    timed,
  );

  const stores = await readTable(page.getByRole("table", { name: "By level" }).last());
  assert.ok(stores.length > 0 && stores.every((row) => !("p50" in row)), "stores have no latency");
  assert.match(`${await page.locator(".card").last().textContent()}`, /Not available: p50/);

  await showView(page, "Cache lines");
  const lines = rowsOf("c2c report -i memory.data");
  assert.deepEqual(
    (await page.locator("h2").allTextContents()).slice(1).map((title) => title.match(/0x\w+/)?.[0]),
    lines.map((line) => line.dcacheline),
  );
  assert.equal(await page.locator(".line").first().locator(".bytes").count(), lines[0]?.threads);
  const uses = await readTable(page.getByRole("table").nth(1));
  /** @type {Record<string, number>[]} */
  const all = Object(lines[0]).uses;
  const hitms = all.map((it) => it.local_hitm + it.remote_hitm).sort((a, b) => b - a);
  assert.ok(all.length > uses.length && hitms[0] > 0);
  assert.deepEqual(
    uses.map((it) => it.HITM),
    hitms.slice(0, uses.length).map(grouped),
  );
});

if (existsSync("values.html")) {
  await visit("values.html", async (page) => {
    await showView(page, "Values");
    const [work] = Object(rowsOf("values report -i values.data"));
    const bars = await page
      .getByRole("table", { name: /^unit.*, by size/ })
      .locator("tr")
      .allTextContents();
    /** @type {Record<string, number>[]} */
    const buckets = work.arguments[0].histogram;
    // From the counts, since the command and the page round an exact half in different directions.
    const whole = buckets.reduce((sum, { samples }) => sum + samples, 0);
    assert.deepEqual(
      bars,
      buckets.map(({ low, high, samples }) => `${low}..=${high}${percent((100 * samples) / whole)}`),
    );
    assert.equal(await page.locator(".part").getByRole("link").first().textContent(), "main");
  });
}

await visit("ibs.html", async (page) => {
  await showView(page, "IBS");
  const [row] = rowsOf("ibs -i ibs.data");
  const [, shown] = await readTable(page.getByRole("table", { name: "By function" }));
  assert.deepEqual([shown.Symbol, shown.Share], [row?.sym, percent(row?.percent)]);
  assert.ok(shown["L1 miss"].startsWith(`${Number(row?.l1_miss).toFixed(1)} ±`), shown["L1 miss"]);
  const binaries = await readTable(page.getByRole("table", { name: "By binary" }));
  assert.deepEqual(
    binaries.slice(1).map((it) => [it["Shared Object"], it.Samples]),
    rowsOf("report -i ibs.data --sort dso").map((it) => [it.dso, grouped(it.samples)]),
  );

  await showView(page, "Memory");
  assert.match(`${await page.getByRole("tabpanel").getByLabel("Findings").textContent()}`, /without a memory access/);
});

await visit("branches.html", async (page) => {
  await showView(page, "Branches");
  const [row] = Object(rowsOf("branches -i branches.data")).conditionals;
  const [shown] = await readTable(page.getByRole("table", { name: "Conditional branches" }));
  assert.deepEqual(
    [shown.Address, shown.Executions, shown["Taken share"]],
    [row.address, grouped(row.executions), percent(row.taken_percent)],
  );
});
await finish();
