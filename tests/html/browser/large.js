// Prints the seconds until a page is drawn, what its flame graph says of all samples, and any word of pruning.

import { details, finish, visit } from "./open.js";

await visit(`${process.argv[2]}#view=Flame+graph`, async (page) => {
  const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
  console.log((Number(await page.evaluate(drawn)) / 1000).toFixed(2));
  console.log(await details(page));
  console.log((await page.getByText("To keep this page small").allTextContents()).join(""));
});
await finish();
