// The timeline of a recording with --off-cpu: two processes of 1,001 and 4 threads that sleep for a second.

import assert from "node:assert/strict";
import { details, finish, visit } from "./open.js";

await visit("page.html#view=Flame+graph", async (page) => {
  assert.match(await page.getByLabel("Event").inputValue(), /^wall-time/);
  assert.equal(await page.getByText(/^Parallelism: mean 0\.\d, peak/).count(), 1);
  const rows = page.locator(".threads:not(.whole) .thread");
  const large = rows.filter({ hasText: "1,001 threads" });
  assert.equal(await rows.filter({ hasText: ", 4 threads" }).count(), 1);
  assert.ok((await rows.count()) < 10);

  await large.getByRole("button").click();
  assert.equal(await rows.count(), 50);
  const heights = await rows
    .nth(20)
    .locator("path")
    .evaluateAll((paths) => paths.map((it) => `${it.getAttribute("class")} ${it.getBoundingClientRect().height > 15}`));
  assert.ok(heights.includes("blocked true") && heights.includes("running false"), `${heights}`);

  const whole = await details(page);
  await large.getByRole("checkbox").check();
  assert.match(`${await page.locator(".timeline [role=status]").textContent()}`, /1,001 threads/);
  assert.notEqual(await details(page), whole);

  await page.getByRole("tab", { selected: true }).focus();
  let stops = 0;
  for (; stops < 100 && (await page.locator("canvas:focus").count()) === 0; stops++) await page.keyboard.press("Tab");
  assert.ok(stops < 20, `the graph is ${stops} presses of Tab away`);
  await page.getByRole("button", { name: "Skip to the graph" }).press("Enter");
  assert.equal(await page.locator("canvas:focus").count(), 1);
  await rows.nth(20).getByRole("checkbox").press("ArrowDown");
  assert.equal(await rows.nth(21).locator(":focus").count(), 1);
});
await finish();
