// Bar charts: of a distribution, and of labelled figures.

/** @import { Links } from "./links.js" */
/** @import { Bar, Bars, Chart, Share } from "./model.js" */
import { clipped, div, make, note, span, withShares } from "./dom.js";
import { counted, percentText } from "./figures.js";
import { STATES, sumOf } from "./threads.js";

/** With more callers, their charts start folded. */
const MOST_UNFOLDED_PARTS = 3;

/** The style sheet has so many. Later parts are small, and share the last. */
const COLOURS = 7;
const colourClass = (/** @type {number} */ part) => `colour-${Math.min(part, COLOURS - 1)}`;

/** @param {string} name @param {Bar[]} bars */
function barTable(name, bars) {
  const longest = Math.max(...bars.map((bar) => bar.percent));
  const rows = bars.map(({ label, percent, samples }) =>
    make(
      "tr",
      { title: counted(samples, "sample") },
      make("th", { scope: "row" }, clipped(label)),
      make("td", { className: "track" }, samples > 0 && withShares(div("fill"), { share: (100 * percent) / longest })),
      make("td", {}, samples > 0 && percentText(percent)),
    ),
  );
  return rows.length > 0 && make("table", { ariaLabel: name }, ...rows);
}

/** @param {Chart} chart @param {"h3" | "h4"} level @param {Links} links */
function distribution({ title, note: remark, values, histogram, about: references }, level, links) {
  const caption = div("", make(level, {}, ...links.within(references).inText(title)), remark && note(remark));
  return [caption, barTable(title, values), barTable(`${title}, by size`, histogram)];
}

/** @param {Chart} chart @param {Chart[]} parts Those of its callers. @param {Links} links */
export function barChart(chart, parts, links) {
  const drawn = parts.map((part) => div("part", ...distribution(part, "h4", links)));
  const open = parts.length <= MOST_UNFOLDED_PARTS && chart.values.length > 0;
  const folded = parts.length > 1 ? [make("details", { open }, make("summary", {}, "By caller"), ...drawn)] : drawn;
  return make("figure", { className: "card chart" }, ...distribution(chart, "h3", links), ...folded);
}

/** @param {Bars} bars @param {Links} links */
export function stackedBars({ title, note: remark, legend, whole, rows }, links) {
  const full = whole ?? Math.max(...rows.map(({ parts }) => sumOf(parts)));
  // A thread's states have the colours that the timeline gives them.
  const colour = (/** @type {number} */ part) => (STATES.includes(legend[part]) ? legend[part] : colourClass(part));
  const drawn = rows.map(({ label, parts, figure }) => {
    const fills = parts.map((size, part) => {
      const name = legend[part] ? `${legend[part]}: ${percentText((100 * size) / (whole ?? (sumOf(parts) || 1)))}` : "";
      return (
        size > 0 && withShares(make("span", { className: colour(part), title: name }), { share: (100 * size) / full })
      );
    });
    const pieces = label.map(([text, reference]) => links.to(reference, clipped(text)));
    return make("li", {}, div("label", ...pieces), span("figure", figure), div("track", ...fills));
  });
  return make(
    "figure",
    { className: "card bars", ariaLabel: title, hidden: rows.length === 0 },
    title && make("h3", {}, title),
    remark && note(remark),
    make("ul", {}, ...drawn),
    legend.length > 0 && div("legend", ...legend.map((name, part) => span(colour(part), name))),
  );
}

/** The line across the bar's end is its interval. @param {Share} share */
export function shareBar({ percent, bounds: [low, high], of, colour }) {
  const track = withShares(div(`track ${colourClass(colour)}`, span("fill"), span("interval")), {
    share: percent,
    low,
    high,
  });
  const interval = span("note", `${Math.floor(low)} to ${Math.ceil(high)}% of ${of}`);
  return div("portion", make("strong", {}, `${percent.toFixed(percent < 0.95 ? 1 : 0)}%`), track, interval);
}
