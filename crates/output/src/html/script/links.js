// Links from whatever refers to a function, a line, some data or a thread, and the bar that leads on from there.

/** @import { Place } from "./address.js" */
/** @import { Child } from "./dom.js" */
/** @import { Ref, Reference } from "./model.js" */
/** @import { Places } from "./places.js" */
import { address, fragmentOf } from "./address.js";
import { button, clipped, div, make, span } from "./dom.js";
import { concerns, spellings } from "./mentions.js";
import { about, currentSubject, FLAME, SOURCE } from "./places.js";

/** @type {WeakMap<Element, Reference>} */
const REFERRED = new WeakMap();

/** Without a view in its place, it stays where it is. @param {Place} place @param {Child[]} children */
export function link(place, ...children) {
  const href = fragmentOf({ view: address.get("view"), ...place });
  const element = make("a", { href }, ...children);
  element.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    address.go(place, place.view ? "link" : "control");
  };
  return element;
}

/** @param {Element} element @param {Reference | null} subject */
function mark(element, subject) {
  const reference = REFERRED.get(element);
  const isConcerned = Boolean(reference && subject && concerns(reference, subject));
  const isOnlyPart = reference?.member !== undefined && subject?.member === undefined;
  element.classList.toggle("marked", isConcerned && !isOnlyPart);
  element.classList.toggle("related", isConcerned && isOnlyPart);
}

/** Marks the links to what is being followed. @param {HTMLElement} view @param {boolean} scrolls */
export function markSubject(view, scrolls) {
  const subject = currentSubject();
  for (const element of view.querySelectorAll("a")) mark(element, subject);
  const preferred = ["h2 .marked", ".layout .marked", ".marked", ".related"];
  const first = scrolls && preferred.map((selector) => view.querySelector(selector)).find(Boolean);
  if (!first) return;
  first.closest("details")?.toggleAttribute("open", true);
  first.scrollIntoView({ block: first.closest("h2") ? "start" : "nearest" });
}

/** Makes the links of one section of a view. */
export class Links {
  /**
   * @param {Places} places
   * @param {number} event That of the graph and the source which they lead to, if it has them.
   * @param {Reference[]} context What the section is about.
   * @param {string[]} kept Keys of the address that the links leave alone.
   */
  constructor(places, event, context = [], kept = []) {
    this.places = places;
    this.event = event;
    this.context = context;
    this.kept = kept;
    this.resolve = places.mentions.resolve;
  }

  /** For a block that is about these. @param {Ref[]} references */
  within(references = []) {
    const context = references.flatMap((it) => this.resolve(it) ?? []);
    const event = this.places.eventNamed(context.find(({ kind }) => kind === "event")?.name ?? "");
    return new Links(this.places, event < 0 ? this.event : event, [...context, ...this.context], this.kept);
  }

  /** A link to a view shows there what the section is about. @param {string} view @returns {Place} */
  placeInView(view) {
    const ranks =
      view === FLAME
        ? [["function"]]
        : view === SOURCE
          ? [["line", "function"]]
          : [["data"], ["variable"], ["line"], ["function"], ["thread"]];
    for (const subject of ranks.flatMap((kinds) => this.context.filter((it) => kinds.includes(it.kind)))) {
      const place = this.places.in(view, subject, this.event);
      if (place) return { ...place, ...about(subject) };
    }
    return { view, ...about(null) };
  }

  /** A link, or only the content if it refers to nothing. @param {Ref | undefined} to @param {Node | string} content */
  to(to, content) {
    const reference = this.resolve(to);
    if (reference === null || reference.kind === "event") return content;
    if (reference.kind === "view") return link(this.placeInView(reference.name), content);
    /** @type {Place} */
    const place = { ...this.places.first(reference, this.event), ...about(reference) };
    for (const key of this.kept) delete place[key];
    const element = link(place, content);
    REFERRED.set(element, reference);
    mark(element, currentSubject());
    return element;
  }

  /** Prose, whose names are between backticks. @param {string} text @returns {Child[]} */
  inProse(text) {
    // A command is for copying, which links would hinder.
    if (/^`[^`]*`$/.test(text)) return [make("code", {}, text.slice(1, -1))];
    // Outside them, a word such as "work" is no function.
    return text
      .split("`")
      .flatMap((part, index) => (index % 2 ? make("code", {}, ...this.inText(part)) : this.inText(part, "line")));
  }

  /** Text with links where it names what the section is about. @param {string} text @param {string} [only] A kind. @returns {Child[]} */
  inText(text, only) {
    for (const reference of this.context.filter(({ kind }) => (only ? kind === only : kind !== "event"))) {
      for (const name of spellings(reference)) {
        const isWord = (/** @type {number} */ at) => !/\w/.test((text[at - 1] ?? "") + (text[at + name.length] ?? ""));
        let at = name === "" ? -1 : text.indexOf(name);
        while (at >= 0 && !isWord(at)) at = text.indexOf(name, at + 1);
        if (at < 0) continue;
        return [
          ...this.inText(text.slice(0, at), only),
          this.to(reference, name),
          ...this.inText(text.slice(at + name.length), only),
        ];
      }
    }
    return [text];
  }
}

/** Names what is being followed, and links to it in each view. @param {Places} places @param {string[]} views @param {string} shown */
export function subjectBar(places, views, shown) {
  const subject = currentSubject();
  if (subject === null) return [];
  const links = views.map((view) => {
    const place = places.in(view, subject, places.currentEvent());
    return place && Object.assign(link({ ...place, ...about(subject) }, view), { ariaCurrent: `${view === shown}` });
  });
  const close = button("✕", () => address.go({ ...about(null), function: null }), { ariaLabel: "Stop following" });
  const kind = subject.member === undefined ? subject.kind.replace("data", "type") : "member";
  const name = make("code", {}, clipped(spellings(subject)[0]));
  return [div("name", span("note", kind), name), div("places", ...links), close];
}
