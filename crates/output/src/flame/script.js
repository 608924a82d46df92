// Zoom and search for a flame graph. Frames are in preorder, and placed in percent.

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

/** A regular expression, or else plain text. @param {string} query */
function matcher(query) {
  try {
    const pattern = new RegExp(query, "i");
    return (/** @type {string} */ name) => pattern.test(name) || name.includes(query);
  } catch {
    return (/** @type {string} */ name) => name.includes(query);
  }
}

/** @param {string} query */
function search(query) {
  const matches = matcher(query);
  let [share, countedRow] = [0, Infinity];
  for (const box of boxes) {
    if (box.row <= countedRow) countedRow = Infinity;
    const isMatch = query !== "" && box.row > 0 && matches(box.name);
    box.element.classList.toggle("match", isMatch);
    // A match inside another is already counted.
    if (isMatch && countedRow === Infinity) [share, countedRow] = [share + box.width, box.row];
  }
  byId("matched").textContent = query && `Drawn frames that match: ${share.toFixed(2)}%`;
}

const ask = () => search(prompt("Search for a name or a regular expression") ?? "");

for (const box of boxes) {
  box.element.addEventListener("click", () => zoom(box));
  box.element.addEventListener("mouseover", () => {
    byId("details").textContent = `${box.details.join("; ")}: ${box.name}`;
  });
}
byId("search").textContent = "Search (/)";
byId("search").addEventListener("click", ask);
byId("details").textContent = "Click a frame to zoom. Escape shows all again.";
document.addEventListener("keydown", (event) => {
  if (event.key === "/" || (event.key === "Enter" && event.target === byId("search"))) {
    event.preventDefault();
    ask();
  } else if (event.key === "Escape" && boxes[0]) {
    zoom(boxes[0]);
    search("");
  }
});
document.documentElement.setAttribute("width", "100%");
