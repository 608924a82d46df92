// Making elements. A string is always a text node, and never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** The style sheets have the same limit. */
export const NARROW = matchMedia("(width < 760px)");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} className @param {Child[]} children */
export const div = (className, ...children) => make("div", { className }, ...children);

/** @param {string} className @param {Child[]} children */
export const span = (className, ...children) => make("span", { className }, ...children);

/** @param {Child[]} children */
export const note = (...children) => make("p", { className: "note" }, ...children);

/** @param {Child} label @param {() => void} onclick @param {Partial<HTMLButtonElement>} [properties] */
export const button = (label, onclick, properties) => make("button", { type: "button", onclick, ...properties }, label);

/** Generic arguments go from the innermost, until the name fits. @param {string} name @param {number} room */
export function withoutArguments(name, room) {
  let short = name;
  for (let last = ""; short.length > room && short !== last; ) {
    [last, short] = [short, short.replace(/(?<=\w)<[^<>]*>/g, "‹…›")];
  }
  return short.replaceAll("‹…›", "<…>");
}

/** Text on one line, which is whole in its tooltip. @param {string} text @param {number} room */
export const clipped = (text, room = 60) =>
  make("span", { className: "clipped", title: text }, withoutArguments(text, room));

/**
 * Sets lengths that the style sheet draws with.
 * @template {HTMLElement} Target
 * @param {Target} element
 * @param {Record<string, number>} percentages
 */
export function withShares(element, percentages) {
  for (const [name, percent] of Object.entries(percentages)) element.style.setProperty(`--${name}`, `${percent}%`);
  return element;
}

/** Buttons of which one is pressed. */
export class Choices {
  /** @param {string} label @param {string[]} names @param {(index: number) => void} onChoice */
  constructor(label, names, onChoice) {
    this.buttons = names.map((name, index) => button(name, () => onChoice(index)));
    this.element = make("div", { className: "choice", role: "group", ariaLabel: label }, ...this.buttons);
  }

  /** @param {number} chosen */
  press(chosen) {
    for (const [index, it] of this.buttons.entries()) it.ariaPressed = `${index === chosen}`;
  }
}
