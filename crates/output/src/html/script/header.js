// The top of the page: what was recorded, the findings, and the theme.

/** @import { Finding, Report } from "./model.js" */
import { address } from "./address.js";
import { button, div, make, NARROW, span } from "./dom.js";
import { counted, durationText } from "./figures.js";

const MOST_OPEN_FINDINGS = 3;

/** The system's preference, until the button is used. */
export class ThemeSwitch {
  preference = matchMedia("(prefers-color-scheme: dark)");
  element = button("Dark", () => this.toggle(), { ariaLabel: "Dark theme" });

  constructor() {
    this.preference.onchange = () => address.onChange("history");
  }

  get isDark() {
    return address.get("theme") ? address.get("theme") === "dark" : this.preference.matches;
  }

  toggle() {
    address.replace({ theme: this.isDark ? "light" : "dark" });
    address.onChange("control");
  }

  update() {
    document.documentElement.dataset.theme = this.isDark ? "dark" : "light";
    this.element.ariaPressed = `${this.isDark}`;
  }
}

/** @param {Report} report @param {number | null} nanoseconds @param {HTMLElement} theme */
export function pageHeader({ summary, selectedBy }, nanoseconds, theme) {
  const facts = [...(nanoseconds === null ? [] : [durationText(nanoseconds)]), ...summary.facts];
  const title = make("h1", { title: summary.command ?? "" }, summary.title);
  const line = div("facts note", span("brand", "skidless"), ...facts.map((fact) => span("", fact)));
  return make(
    "header",
    {},
    div("", title, line, selectedBy && div("note", "Samples were selected by ", make("code", {}, selectedBy))),
    theme,
  );
}

/** Those that matter come first. @param {Finding[]} findings */
export function findingsPanel(findings) {
  const notable = findings.filter((finding) => finding.matters);
  const open = notable.slice(0, notable.length > MOST_OPEN_FINDINGS + 1 ? MOST_OPEN_FINDINGS : undefined);
  const rest = [...notable.slice(open.length), ...findings.filter((finding) => !finding.matters)];
  /** @param {Finding[]} some */
  const list = (some) => make("ul", {}, ...some.map(({ message }) => make("li", {}, message)));
  const label = counted(rest.length, open.length > 0 ? "more finding" : "minor finding");
  const more = rest.length > 0 && make("details", {}, make("summary", {}, label), list(rest));
  const warnings = make("summary", {}, counted(notable.length, "warning"));
  return make(
    "section",
    { className: open.length > 0 ? "findings warning" : "findings", ariaLabel: "Findings", hidden: !findings.length },
    open.length > 0 ? make("details", { open: !NARROW.matches }, warnings, list(open), more) : more,
  );
}
