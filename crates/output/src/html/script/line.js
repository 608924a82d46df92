// The map of a cache line: which threads use which bytes.

/** @import { Links } from "./links.js" */
/** @import { CacheLine, Mark } from "./model.js" */
import { clipped, div, make, note, span, withShares } from "./dom.js";
import { counted, countText } from "./figures.js";

const MOST_MAPPED_THREADS = 32;
const WORD = 8;

/** One thread's accesses to one offset, from any instruction. @param {Mark[]} marks @param {number} most */
function spot(marks, most) {
  /** @param {0 | 1 | 2} kind */
  const sum = (kind) => marks.reduce((all, mark) => all + mark.counts[kind], 0);
  const [loads, stores, either] = [sum(0), sum(1), sum(2)];
  const parts = [loads && counted(loads, "load"), stores && counted(stores, "store")];
  const counts = [...parts, either && `${countText(either)} of unknown kind`].filter(Boolean).join(", ");
  const title = `${marks[0]?.thread}, offset ${marks[0]?.offset}: ${counts}${marks[0]?.data ? ` (${marks[0].data})` : ""}`;
  const all = Math.max(1, loads + stores + either);
  const element = make("span", { className: "spot", title, role: "img", ariaLabel: title });
  const height = Math.min(100, 30 + 70 * Math.sqrt(all / most));
  return withShares(element, { height, stores: (100 * stores) / all, others: (100 * (stores + either)) / all });
}

/** A row for each thread, across the line's bytes. @param {CacheLine} line @param {Links} links */
export function lineMap({ marks, size }, links) {
  /** @param {HTMLElement} element @param {number} offset @param {number} bytes */
  const placed = (element, offset, bytes) =>
    withShares(element, { left: (100 * offset) / size, width: (100 * bytes) / size });
  const offsets = [...Map.groupBy(marks, (mark) => mark.offset).keys(), size];
  // The width of an access is mostly unknown, so it reaches to the next one, or to the end of its word.
  /** @param {number} offset */
  const reach = (offset) =>
    Math.min(WORD - (offset % WORD), ...offsets.map((it) => it - offset).filter((it) => it > 0));
  const most = Math.max(1, ...marks.map(({ counts }) => counts[0] + counts[1] + counts[2]));
  const threads = [...Map.groupBy(marks, (mark) => mark.thread)];
  const shown = threads.slice(0, MOST_MAPPED_THREADS).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const rows = shown.flatMap(([thread, own]) => {
    const spots = [...Map.groupBy(own, (mark) => mark.offset)];
    return [
      links.to(own[0]?.threadReference, clipped(thread)),
      div("bytes", ...spots.map(([offset, it]) => placed(spot(it, most), offset, reach(offset)))),
    ];
  });
  const words = Array.from({ length: size / WORD }, (_, word) => placed(span("", `${word * WORD}`), word * WORD, WORD));
  /** @param {string} title @param {"data" | "sharing"} fact */
  const labels = (title, fact) => {
    const known = [...Map.groupBy(marks, (mark) => mark.offset)].filter(([, [first]]) => first?.[fact]);
    const all = known.map(([offset, [first]]) => {
      const label = links.to(fact === "data" ? first?.dataReference : null, clipped(`${first?.[fact]}`));
      return placed(span("", label), offset, reach(offset));
    });
    return all.length > 0 ? [span("note", title), div("ruler", ...all)] : [];
  };
  const keys = ["loads", "stores", "either"].filter((_, kind) => marks.some((mark) => mark.counts[kind]));
  return div(
    "card line",
    div(
      "map",
      span("note", "Byte"),
      div("ruler", ...words),
      ...labels("Data", "data"),
      ...rows,
      ...labels("Sharing", "sharing"),
    ),
    div("legend", ...keys.map((key) => span(key, key === "either" ? "loads or stores" : key)), "Taller is more often."),
    threads.length > shown.length && note(`Only the busiest ${shown.length} threads are drawn.`),
  );
}
