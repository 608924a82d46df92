// The views, and switching between them and between events. The address says what is shown: a control changes the
// address, and the page then updates the view.

/** @import { Cause } from "./address.js" */
/** @import { Data } from "./model.js" */
import { address } from "./address.js";
import { documentView } from "./blocks.js";
import { button, div, make, note, span } from "./dom.js";
import { counted } from "./figures.js";
import { findingsPanel, pageHeader, ThemeSwitch } from "./header.js";
import { Links, subjectBar } from "./links.js";
import { load } from "./model.js";
import { ALL_SAMPLES, FLAME, FUNCTIONS, Places, SOURCE } from "./places.js";
import { SampleSelection } from "./selection.js";
import { SourceView } from "./source.js";
import { flameView, functionsView } from "./stacks.js";

/** @typedef {{element: HTMLElement, update: (cause: Cause) => void}} Shown */

class Page {
  panel = make("main", { role: "tabpanel", id: "panel" });
  switcher = div("event");
  events = make("select", { ariaLabel: "Event" });
  subject = make("nav", { className: "subject", ariaLabel: "Following" });
  selected = make("span", { role: "status" });
  scope = div(
    "scope",
    this.selected,
    button("Clear selection", () => address.go(ALL_SAMPLES)),
  );
  theme = new ThemeSwitch();
  /** Views keep their state while another is shown. @type {Map<string, Shown>} */
  built = new Map();
  event = -1;

  /** @param {Data} data */
  constructor(data) {
    const { events, views } = data.report;
    this.data = data;
    this.places = new Places(data, new SampleSelection(data));
    this.ofEvent = events.length > 0 ? [FLAME, FUNCTIONS, SOURCE] : [];
    const named = (/** @type {boolean} */ isFirst) => views.filter((it) => it.isFirst === isFirst).map((it) => it.name);
    this.names = [...named(true), ...this.ofEvent, ...named(false)];
    this.tabs = this.names.map((view) => button(view, () => address.go({ view }), { role: "tab" }));
  }

  get view() {
    return this.names.includes(address.get("view")) ? address.get("view") : this.names[0];
  }

  start() {
    const { report, stacks } = this.data;
    const tabs = make("div", { role: "tablist", ariaLabel: "Views" }, ...this.tabs);
    tabs.onkeydown = (event) => this.onTabKey(event);
    for (const tab of this.tabs) tab.setAttribute("aria-controls", this.panel.id);
    const labels = report.events.map(({ name, whole }) => `${name}, ${counted(whole.samples, "sample")}`);
    this.events.append(...labels.map((label) => make("option", {}, label)));
    this.events.onchange = () => address.go({ event: this.events.selectedIndex });
    this.switcher.append(labels.length > 1 ? this.events : span("note", labels[0]));
    document.title = `${report.summary.title} – skidless`;
    document.body.replaceChildren(
      pageHeader(report, stacks.nanoseconds, this.theme.element),
      findingsPanel(report.findings),
      div("views", tabs, this.switcher),
      this.subject,
      this.scope,
      this.panel,
    );
    document.onkeydown = (event) => {
      if (event.key !== "/" || (event.target instanceof HTMLInputElement && event.target.type === "search")) return;
      event.preventDefault();
      this.panel.querySelector(/** @type {"input"} */ (this.view === FLAME ? ".flame input" : "input"))?.focus();
    };
    address.onChange = (cause) => {
      this.show(cause);
      // What had the focus may be gone.
      if (document.activeElement === document.body)
        this.tabs[this.names.indexOf(this.view)].focus({ preventScroll: true });
    };
    this.show("link");
  }

  /** @param {KeyboardEvent} event */
  onTabKey(event) {
    const [index, count] = [this.names.indexOf(this.view), this.names.length];
    /** @type {Record<string, number>} */
    const targets = {
      ArrowRight: (index + 1) % count,
      ArrowLeft: (index + count - 1) % count,
      Home: 0,
      End: count - 1,
    };
    const target = targets[event.key];
    if (target === undefined || event.altKey) return;
    event.preventDefault();
    address.go({ view: this.names[target] }, "edit");
    this.tabs[target].focus();
  }

  /** @param {Cause} cause */
  show(cause) {
    const [name, event] = [this.view, this.places.currentEvent()];
    if (event !== this.event) for (const it of this.ofEvent) this.built.delete(it);
    [this.event, this.events.selectedIndex] = [event, event];
    this.theme.update();
    for (const tab of this.tabs) {
      const isShown = tab.textContent === name;
      Object.assign(tab, { ariaSelected: `${isShown}`, tabIndex: isShown ? 0 : -1 });
    }
    this.switcher.hidden = !this.ofEvent.includes(name);
    this.subject.replaceChildren(...subjectBar(this.places, this.names, name));
    this.showScope(name);
    const shown = this.built.get(name) ?? this.build(name);
    this.built.set(name, shown);
    this.panel.ariaLabel = name;
    if (this.panel.firstChild !== shown.element) {
      this.panel.replaceChildren(shown.element);
      if (cause === "link") scrollTo(0, 0);
    }
    shown.update(cause);
  }

  /** Says whether the timeline's selection applies. @param {string} view */
  showScope(view) {
    const selected = this.places.selection.text();
    const others = " The selection applies to the flame graph and the functions. This view is of all samples.";
    this.selected.textContent = `Selected: ${selected}.${view === FUNCTIONS ? "" : others}`;
    this.scope.hidden = selected === "" || view === FLAME;
  }

  /** @param {string} name @returns {Shown} */
  build(name) {
    const { data, places, event } = this;
    const view = data.report.views.find((it) => it.name === name);
    if (view) return documentView(view, new Links(places, places.usualEvent));
    if (name === SOURCE) return new SourceView(places, event);
    return (name === FLAME ? flameView : functionsView)(data, places, event);
  }
}

try {
  new Page(await load()).start();
} catch (error) {
  document.body.replaceChildren(note(`This report cannot be shown; its file may be incomplete. ${error}`));
  throw error;
} finally {
  document.body.ariaBusy = "false";
}
