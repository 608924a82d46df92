// How numbers are written.

const GROUPED = new Intl.NumberFormat("en-US");

/** @param {number} count */
export const countText = (count) => GROUPED.format(count);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} percent */
export const percentText = (percent) => (percent > 0 && percent < 0.005 ? "<0.01%" : `${percent.toFixed(2)}%`);

/** In the unit that suits the whole. @param {number} nanoseconds @param {number} whole */
export function durationText(nanoseconds, whole = nanoseconds) {
  if (whole >= 1e9) return `${(nanoseconds / 1e9).toFixed(whole >= 1e11 ? 1 : 2)} s`;
  return whole >= 1e6
    ? `${(nanoseconds / 1e6).toFixed(whole >= 1e8 ? 0 : 2)} ms`
    : `${(nanoseconds / 1e3).toFixed(1)} µs`;
}
