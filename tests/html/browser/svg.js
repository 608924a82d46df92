// The flame graphs of the recordings that `known_counts` and `narrow_frames` make.

import assert from "node:assert/strict";
import { finish, isInSight, visit } from "./open.js";

/** @import { Page } from "playwright-core" */

/** @param {Page} page @param {string} query */
async function search(page, query) {
  page.once("dialog", (dialog) => dialog.accept(query));
  await page.locator("#search").click();
  return (await page.getByText(`Matches of ${query}: `).textContent())?.split(": ")[1];
}

await visit("graph.svg", async (page) => {
  const frames = page.locator("#frames > svg");
  const widths = () =>
    frames.evaluateAll((all) =>
      all.map((it) => (it.getAttribute("display") === "none" ? 0 : Number.parseFloat(`${it.getAttribute("width")}`))),
    );
  await frames.nth(2).locator("rect").click();
  assert.deepEqual(await widths(), [100, 100, 100, 50, 0, 0]);
  assert.equal(await search(page, "leaf"), "80.00% of all");
  await page.reload();
  await page.getByText("Matches of leaf").waitFor();
  assert.deepEqual(await widths(), [100, 100, 100, 50, 0, 0]);
  assert.equal(await page.locator(".match").count(), 2);
  await page.getByText("Reset (Escape)").click();
  assert.deepEqual(await widths(), [100, 100, 40, 20, 60, 60]);
  assert.equal(await page.locator(".match").count(), 0);
});

for (const file of ["narrow.svg", "inverted.svg"]) {
  await visit(file, async (page) => {
    assert.ok(await isInSight(page.locator("#frames > svg > rect").first()));
    assert.equal(await search(page, "b+"), "30.00% of all");
    assert.equal(await search(page, "[root]"), "0.00% of all");
    assert.equal(await search(page, "^(a|b)$"), "60.00% of all");
  });
}
await visit("narrow.svg", async (page) => {
  await page.evaluate(() => scrollTo(0, 900));
  await page.locator("#head[transform]").waitFor();
  assert.ok(await isInSight(page.locator("#search")), "the controls do not follow the scrolling");
});
await finish();
