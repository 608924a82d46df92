// Searching a call tree, on the page and in the flame graph's own file.

/**
 * Which names match. A query is plain text if any name holds it, since names have brackets, dots and stars of their
 * own. Otherwise it is a regular expression.
 * @param {string} query
 * @param {string[]} names
 */
export function matchesOf(query, names) {
  const text = query.toLowerCase();
  const holders = names.map((name) => name.toLowerCase().includes(text));
  // As a pattern, an absent name such as [cut] would match nearly all.
  if (holders.includes(true) || /^\[[^\]]*\]$/.test(query)) return holders;
  try {
    const pattern = new RegExp(query, "i");
    return names.map((name) => pattern.test(name));
  } catch {
    return holders;
  }
}

/**
 * The weight of the stacks that have a matching frame. A match below another is counted once.
 * @param {{frame: Int32Array, after: Int32Array}} tree
 * @param {Float64Array} totals By node, with all that is below it.
 * @param {boolean[]} isMatch By frame.
 */
export function matchedWeight({ frame, after }, totals, isMatch) {
  let sum = 0;
  for (let node = 1; node < frame.length; node = isMatch[frame[node]] ? after[node] : node + 1) {
    if (isMatch[frame[node]]) sum += totals[node];
  }
  return sum;
}
