// Placing and painting a flame graph's boxes.

/** @import { Frame, Kind } from "./model.js" */
/** @import { Box, Tree } from "./tree.js" */
import { withoutArguments } from "./dom.js";
import { lineage } from "./tree.js";

export const ROW = 20;
/** Browsers limit a canvas. Zooming shows deeper rows. */
export const MOST_ROWS = 300;
const LEAST_PIXELS = 1;
const LEAST_LABELLED = 28;

/** @type {Record<Kind, [hue: number, spread: number, saturation: number]>} */
const HUES = {
  user: [16, 30, 90],
  kernel: [198, 22, 70],
  inlined: [88, 44, 48],
  unnamed: [30, 10, 10],
  gap: [345, 0, 62],
};

/**
 * @typedef {{box: Box, left: number, width: number, row: number, isOuter: boolean, crowd?: Crowd}} Placed
 * @typedef {{left: number, right: number}} Crowd Children that are too narrow to draw one by one.
 */

/** @param {Tree} tree @param {Box} zoomed @param {number} width */
export function place(tree, zoomed, width) {
  const outer = lineage(zoomed)
    .slice(0, -1)
    .slice(-MOST_ROWS / 2);
  /** @type {Placed[]} */
  const placed = outer.map((box, row) => ({ box, left: 0, width, row, isOuter: true }));
  /** @type {Placed[]} */
  const pending = [{ box: zoomed, left: 0, width, row: outer.length, isOuter: false }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    placed.push(next);
    let left = next.left;
    for (const box of next.row + 1 < MOST_ROWS ? tree.children(next.box) : []) {
      const own = (width * box.size) / (zoomed.size || 1);
      if (own >= LEAST_PIXELS) pending.push({ box, left, width: own, row: next.row + 1, isOuter: false });
      else next.crowd = { left: next.crowd?.left ?? left, right: left + own };
      left += own;
    }
  }
  return placed;
}

/** The kind gives the hue, and the name varies it. @param {Frame} frame @param {boolean} isDark @param {boolean} isMuted */
function frameColour([name, kind], isDark, isMuted) {
  let hash = 0;
  for (let index = 0; index < Math.min(name.length, 64); index++) hash = (hash * 31 + name.charCodeAt(index)) % 1009;
  const [hue, spread, saturation] = HUES[kind];
  const strength = (isDark ? 0.72 : 1) * (isMuted ? 0.3 : 1);
  const lightness = isDark ? (isMuted ? 22 : 30 + (hash % 5)) : isMuted ? 87 : 70 + (hash % 7);
  return `hsl(${hue + (spread * ((hash * 613) % 1009)) / 1009} ${saturation * strength}% ${lightness}%)`;
}

/** Generic arguments go first, then the outer namespaces, and then the end. @param {string} name @param {number} room */
function fitted(name, room) {
  let short = withoutArguments(name, room);
  if (short.length > room) short = short.replaceAll("<…>", "");
  for (let scopes = short.split("::"); short.length > room && scopes.length > 2; ) {
    scopes = scopes.slice(1);
    short = `…${scopes.join("::")}`;
  }
  return short.length > room ? `${short.slice(0, room - 1)}…` : short;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Placed[]} placed
 * @param {(box: Box) => Frame} frameOf
 * @param {boolean[] | null} isMatch By frame, during a search or after a link.
 * @param {boolean} mutesOthers
 */
export function paint(canvas, placed, frameOf, isMatch, mutesOthers) {
  const height = ROW * (1 + placed.reduce((most, it) => Math.max(most, it.row + (it.crowd ? 1 : 0)), 0));
  const [style, scale] = [getComputedStyle(canvas), Math.min(devicePixelRatio, 2)];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [Math.round(canvas.clientWidth * scale), Math.round(height * scale)];
  const context = canvas.getContext("2d");
  if (!context) return;
  context.scale(scale, scale);
  context.font = `${style.fontSize} ${style.fontFamily}`;
  const [ink, letter] = [style.color, context.measureText("m").width];
  const isDark = document.documentElement.dataset.theme === "dark";
  const found = isDark ? "#9340bf" : "#e29bf7";
  for (const { box, left, width, row, isOuter, crowd } of placed) {
    // Left empty, their place would pass for the box's own samples.
    context.fillStyle = isDark ? "#333a45" : "#e6e3de";
    if (crowd) context.fillRect(crowd.left, (row + 1) * ROW, crowd.right - crowd.left, ROW - 1);
    context.globalAlpha = isOuter ? 0.6 : 1;
    context.fillStyle = isMatch?.[box.frame] ? found : frameColour(frameOf(box), isDark, mutesOthers);
    context.fillRect(left, row * ROW, width > 3 ? width - 1 : width, ROW - 1);
    context.globalAlpha = 1;
    if (width < LEAST_LABELLED) continue;
    context.fillStyle = ink;
    context.fillText(fitted(frameOf(box)[0], Math.floor((width - 7) / letter)), left + 4, row * ROW + 14, width - 6);
  }
}
