// A type's members and holes, as they lie in cache lines.

/** @import { Links } from "./links.js" */
/** @import { Layout, Member } from "./model.js" */
import { div, NARROW, note, span, withShares } from "./dom.js";
import { counted, percentText } from "./figures.js";

/** Of a longer type, only the lines with samples are drawn. */
const MOST_LINES = 6;
/** On a narrow screen a line is cut into rows, so that names stay legible. */
const NARROW_ROW = 16;
/** The name of a smaller member is written from top to bottom. */
const LEAST_LEVEL_BYTES = 3;

/** A flexible array has no size. @param {Member} member */
const endOf = ({ offset, size }) => offset + Math.max(1, size);

/**
 * The part of a member that lies in one row.
 * @param {Member} member
 * @param {{start: number, end: number, hottest: number}} row
 * @param {Links} links
 */
function memberBox(member, { start, end, hottest }, links) {
  const { declaration, offset, size, percent, reference } = member;
  const [name, type] = declaration ?? ["hole", ""];
  const share = percent === null ? "" : percentText(percent);
  const [first, last] = [Math.max(offset, start) - start, Math.min(endOf(member), end) - start];
  const isNarrow = last - first < LEAST_LEVEL_BYTES;
  const figure = offset < start ? "…" : declaration ? share : `${size} B`;
  const label = div("", span("clipped", name), last - first > 1 && span("clipped figure", figure));
  const box = div(declaration ? "member" : "member hole", links.to(reference, label));
  box.classList.toggle("upright", isNarrow);
  box.title = [`${type} ${name}`.trim(), `offset ${offset}`, counted(size, "byte"), share].filter(Boolean).join(", ");
  box.style.gridColumn = `${first + 1} / ${last + 1}`;
  return withShares(box, { heat: percent === null ? 0 : 12 + (68 * percent) / (hottest || 1) });
}

/** @param {Layout} layout @param {number} bytesInRow @param {Links} links */
function cacheLines({ size, lineSize, members, lines }, bytesInRow, links) {
  const hottest = members.reduce((most, { percent }) => Math.max(most, percent ?? 0), 0);
  /** @param {number} start @param {number} end */
  const within = (start, end) => members.filter((it) => it.offset < end && endOf(it) > start);
  const [count, used] = [Math.ceil(size / lineSize), new Map(lines)];
  const isSampled = (/** @type {number} */ start) => within(start, start + lineSize).some((it) => it.percent !== null);
  const starts =
    count > MOST_LINES
      ? [...used.keys()].filter(isSampled)
      : Array.from({ length: count }, (_, line) => line * lineSize);
  /** @param {number} skipped */
  const gap = (skipped) => skipped > 0 && note(`⋯ ${counted(skipped, "cache line")}`);
  const drawn = starts.flatMap((first, index) => {
    const bytes = Math.min(lineSize, size - first);
    const rows = Array.from({ length: Math.ceil(bytes / bytesInRow) }, (_, row) => {
      const [start, end] = [first + row * bytesInRow, first + (row + 1) * bytesInRow];
      return div("members", ...within(start, end).map((it) => memberBox(it, { start, end, hottest }, links)));
    });
    const use = used.has(first) ? `; hot code uses ${used.get(first)} of ${counted(bytes, "byte")}` : "";
    const title = span("note", `Cache line ${first / lineSize}, from offset ${first}${use}`);
    return [gap((first - (starts[index - 1] ?? -lineSize)) / lineSize - 1), div("cache-line", title, ...rows)];
  });
  return [...drawn, gap(count - 1 - (starts.at(-1) ?? -lineSize) / lineSize)];
}

/** @param {Layout} layout @param {Links} links */
export function layoutPicture(layout, links) {
  const lines = div("");
  const draw = () => {
    const bytesInRow = NARROW.matches ? NARROW_ROW : layout.lineSize;
    lines.style.setProperty("--bytes", `${bytesInRow}`);
    lines.replaceChildren(div("", ...cacheLines(layout, bytesInRow, links)));
  };
  NARROW.addEventListener("change", draw);
  draw();
  const keys = [span("costly", "share of the event"), span("hole", "hole")];
  return div("card layout", lines, div("legend", ...keys, "The borders hold if the object starts on a cache line."));
}
