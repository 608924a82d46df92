// The page and the flame graph of the recording that `known_counts` makes, in Firefox.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { withFirefox } from "./marionette.js";

/** The colours across one row of the graph, at 30% and at 95% of its width. */
const COLOURS = `const canvas = document.querySelector("canvas");
  const at = (share) => [...canvas.getContext("2d").getImageData(canvas.width * share, 65, 1, 1).data].join();
  return [at(0.3), at(0.95)];`;

await withFirefox(process.argv[2], async (send) => {
  /** @param {string} script */
  const evaluate = (script) => send("ExecuteScript", { script, args: [] });
  /** Waits until it is there. @param {string} value */
  const find = async (value) => Object.values(Object(await send("FindElement", { using: "css selector", value })))[0];
  /** @param {string} selector */
  const text = async (selector) => send("GetElementProperty", { id: await find(selector), name: "textContent" });
  /** @param {string} selector */
  const click = async (selector) => send("ElementClick", { id: await find(selector) });

  await send("Navigate", { url: `${pathToFileURL("page.html")}#view=Flame+graph&search=leaf&theme=light` });
  await find("body[aria-busy=false]");
  assert.equal(await text(".matches"), "Matches: 120 samples, 80.00% of all cycles");
  // `leaf` has the colour of a match, and nothing is drawn below `a`'s own samples.
  assert.deepEqual(await evaluate(COLOURS), ["226,155,247,255", "0,0,0,0"]);
  await click("[role=tab][aria-selected=true] + [role=tab]");
  await click("td a[href*='function=b']");
  assert.equal(await text(".details .figures"), "40 samples, 60.00% of all cycles; 0 in itself");
  await send("Back");
  assert.equal(await text("[role=tab][aria-selected=true]"), "Functions");

  await send("Navigate", { url: `${pathToFileURL("graph.svg")}#search=leaf` });
  assert.equal(await text("#matched:not(:empty)"), "Matches of leaf: 80.00% of all");
});
