// Zoom and search for a flame graph. Frames are in preorder, and placed in percent.

import { address } from "../html/script/address.js";
import { linkNodes, numberReader, unpack } from "../html/script/packed.js";
import { matchedWeight, matchesOf } from "../html/script/search.js";

const LEAST_LABELLED = 1.5;

/** @param {string} id */
const byId = (id) => /** @type {Element} */ (document.getElementById(id));

const boxes = Array.from(byId("frames").children, (element) => {
  const [name = "", ...details] = (element.firstElementChild?.textContent ?? "").split("\n");
  /** @param {string} attribute */
  const number = (attribute) => Number.parseFloat(element.getAttribute(attribute) ?? "0");
  return { element, name, details, left: number("x"), width: number("width"), row: number("data-row") };
});

/** @typedef {(typeof boxes)[number]} Box */

/** @param {Box} box @param {number} left @param {number} width */
function move({ element, name }, left, width) {
  element.setAttribute("x", `${left}%`);
  element.setAttribute("width", `${width}%`);
  element.querySelector("text")?.remove();
  if (width < LEAST_LABELLED) return;
  const label = document.createElementNS(element.namespaceURI, "text");
  label.setAttribute("x", "3");
  label.setAttribute("y", "13");
  label.textContent = name;
  element.append(label);
}

/** @param {Box} target */
function zoom(target) {
  /** @param {Box} outer @param {Box} inner */
  const holds = (outer, inner) => {
    const middle = inner.left + inner.width / 2;
    return outer.row <= inner.row && outer.left <= middle && middle < outer.left + outer.width;
  };
  const scale = 100 / target.width;
  for (const box of boxes) {
    const isInner = holds(target, box);
    const isOuter = !isInner && holds(box, target);
    box.element.classList.toggle("outer", isOuter);
    box.element.setAttribute("display", isInner || isOuter ? "inline" : "none");
    if (isInner) move(box, (box.left - target.left) * scale, box.width * scale);
    if (isOuter) move(box, 0, 100);
  }
}

/** The call tree, with the frames that are too narrow to draw. A comparison has two sides. */
async function loadTree() {
  /** @type {{names: string[], nodes: number, wholes: number[], lacksFrames: boolean}} */
  const { names, nodes, wholes, lacksFrames } = await (await unpack("tree")).json();
  const read = numberReader(new Uint8Array(await (await unpack("numbers")).arrayBuffer()));
  const tree = linkNodes(read(nodes), read(nodes));
  const sides = wholes.map((whole) => {
    const totals = new Float64Array(nodes + 1);
    totals.set(read(nodes), 1);
    return { whole, totals };
  });
  return { names, tree, sides, lacksFrames };
}

/** @type {ReturnType<typeof loadTree> | undefined} */
let loaded;

/** @param {string} query */
async function findMatches(query) {
  loaded ??= loadTree();
  const { names, tree, sides, lacksFrames } = await loaded;
  const isMatch = matchesOf(query, names);
  const shares = sides.map(({ whole, totals }) => {
    const share = (100 * matchedWeight(tree, totals, isMatch)) / (whole || 1);
    return `${lacksFrames ? "at least " : ""}${share.toFixed(2)}% of all`;
  });
  const figures = shares.length > 1 ? `${shares[0]} before, ${shares[1]} after` : shares[0];
  return { found: new Set(names.filter((_, frame) => isMatch[frame])), text: `Matches of ${query}: ${figures}` };
}

async function update() {
  const [zoomed, query] = [address.number("zoom", boxes.length - 1, 0), address.get("search")];
  zoom(boxes[zoomed]);
  byId("reset").textContent = zoomed > 0 || query ? "Reset (Escape)" : "";
  const { found, text } = query ? await findMatches(query) : { found: new Set(), text: "" };
  if (query !== address.get("search")) return;
  for (const box of boxes) box.element.classList.toggle("match", box.row > 0 && found.has(box.name));
  byId("matched").textContent = text;
  byId("legend").setAttribute("display", text ? "none" : "inline");
}

const reset = () => address.go({ zoom: null, search: null });

function ask() {
  const search = prompt("Search for a name or a regular expression", address.get("search"));
  if (search !== null) address.go({ search });
}

for (const [index, box] of boxes.entries()) {
  box.element.addEventListener("click", () => address.go({ zoom: index || null }));
  box.element.addEventListener("mouseover", () => {
    byId("details").textContent = `${box.details.join("; ")}: ${box.name}`;
  });
}
byId("search").textContent = "Search (/)";
byId("search").addEventListener("click", ask);
byId("reset").addEventListener("click", reset);
byId("details").textContent = "Click a frame to zoom.";
document.addEventListener("keydown", (event) => {
  const pressed = event.key === "Enter" ? event.target : null;
  if (event.key === "/" || pressed === byId("search")) {
    event.preventDefault();
    ask();
  } else if (event.key === "Escape" || pressed === byId("reset")) reset();
});
addEventListener("scroll", () => byId("head").setAttribute("transform", `translate(0 ${scrollY})`));
document.documentElement.setAttribute("width", "100%");
address.onChange = update;
update();
