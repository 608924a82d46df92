// Reading the compressed data in a page or in a flame graph.

/** @param {string} id */
export async function unpack(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Gives a function that reads the next numbers. @param {Uint8Array} bytes */
export function numberReader(bytes) {
  let position = 0;
  return (/** @type {number} */ count) => {
    const numbers = new Float64Array(count);
    for (let index = 0; index < count; index++) {
      let number = 0;
      for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
        byte = bytes[position++] ?? 0;
        number += (byte & 127) * scale;
      }
      numbers[index] = number;
    }
    return numbers;
  };
}

/**
 * A tree in preorder. Node 0 is above all roots.
 * @param {Float64Array} rises How far each node is above the last one's children.
 * @param {Float64Array} frames
 */
export function linkNodes(rises, frames) {
  const frame = new Int32Array(rises.length + 1).fill(-1);
  frame.set(frames, 1);
  const parent = new Int32Array(rises.length + 1);
  // The first node after all that are below each.
  const after = new Int32Array(rises.length + 1).fill(rises.length + 1);
  for (let node = 1; node <= rises.length; node++) {
    let above = node - 1;
    for (let rise = rises[node - 1]; rise > 0; rise--) {
      after[above] = node;
      above = parent[above];
    }
    parent[node] = above;
  }
  return { parent, after, frame };
}
