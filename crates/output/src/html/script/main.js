// The views, and switching between them and between events.

import { drawView } from "./blocks.js";
import { button, div, make, note, span } from "./dom.js";
import { counted, countText } from "./figures.js";
import { FlameGraph } from "./flame.js";
import { findingsPanel, pageHeader, themeSwitch } from "./header.js";
import { load } from "./model.js";
import { sourceView } from "./source.js";
import { TableView } from "./table.js";
import { Timeline } from "./timeline.js";

const [FLAME, FUNCTIONS, SOURCE] = ["Flame graph", "Functions", "Source"];
const FIRST_FUNCTIONS = 100;
const EXACT = "Totals and the table of functions are exact, but a search misses merged frames.";

class Page {
  panel = make("main", { role: "tabpanel", id: "panel" });
  switcher = div("event");
  listing = 0;
  /** Views keep their state while another is shown. @type {Map<string, HTMLElement>} */
  built = new Map();
  /** @type {FlameGraph | undefined} */
  graph;

  /** @param {Awaited<ReturnType<typeof load>>} data */
  constructor({ report, stacks, activities, schedule }) {
    this.event = Math.max(
      0,
      report.events.findIndex((it) => it.name === "wall-time"),
    );
    this.schedule = schedule;
    this.report = report;
    this.stacks = stacks;
    this.activities = activities;
    this.ofEvent = report.events.length > 0 ? [FLAME, FUNCTIONS, SOURCE] : [];
    this.names = [...this.ofEvent, ...report.views.map((view) => view.name)];
    this.view = this.names[0];
    this.tabs = this.names.map((name) => button(name, () => this.show(name), { role: "tab" }));
  }

  start() {
    const tabs = make("div", { role: "tablist", ariaLabel: "Views" }, ...this.tabs);
    tabs.onkeydown = (event) => this.onTabKey(event);
    for (const tab of this.tabs) tab.setAttribute("aria-controls", this.panel.id);
    this.fillSwitcher();
    const theme = themeSwitch(() => this.graph?.draw());
    document.title = `${this.report.summary.title} – skidless`;
    document.body.replaceChildren(
      pageHeader(this.report, this.stacks.nanoseconds, theme),
      findingsPanel(this.report.findings),
      div("views", tabs, this.switcher),
      this.panel,
    );
    document.onkeydown = (event) => {
      if (event.key !== "/" || (event.target instanceof HTMLInputElement && event.target.type === "search")) return;
      event.preventDefault();
      (this.view === FLAME ? this.graph?.search : this.panel.querySelector("input"))?.focus();
    };
    this.show(this.view);
  }

  fillSwitcher() {
    const labels = this.report.events.map(({ name, whole }) => `${name}, ${counted(whole.samples, "sample")}`);
    const select = make("select", { ariaLabel: "Event" }, ...labels.map((label) => make("option", {}, label)));
    select.selectedIndex = this.event;
    select.onchange = () => {
      [this.event, this.listing] = [select.selectedIndex, 0];
      for (const name of this.ofEvent) this.built.delete(name);
      this.show(this.view);
    };
    this.switcher.append(labels.length > 1 ? select : span("note", labels[0]));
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
    if (target === undefined) return;
    event.preventDefault();
    this.go(this.names[target]);
  }

  /** Takes the focus along, since what had it may be gone. @param {string} name */
  go(name) {
    this.show(name);
    this.tabs[this.names.indexOf(name)].focus();
  }

  /** @param {string} name */
  show(name) {
    this.view = name;
    for (const tab of this.tabs) {
      const isShown = tab.textContent === name;
      Object.assign(tab, { ariaSelected: `${isShown}`, tabIndex: isShown ? 0 : -1 });
    }
    const content = this.built.get(name) ?? this.build(name);
    this.built.set(name, content);
    this.switcher.hidden = !this.ofEvent.includes(name);
    this.panel.ariaLabel = name;
    this.panel.replaceChildren(content);
    if (name === FLAME) this.graph?.draw();
  }

  /** @param {string} name */
  build(name) {
    const view = this.report.views.find((it) => it.name === name);
    if (view) return drawView(view);
    if (name === FLAME) return this.flameView();
    const { functions, listings } = this.report.events[this.event];
    if (name === SOURCE) return sourceView(listings, this.report.listingFindings, this.listing);
    return new TableView(functions, FIRST_FUNCTIONS, (chosen) => {
      this.go(FLAME);
      this.graph?.find(`^${chosen.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`);
    }).element();
  }

  flameView() {
    const [activity, section] = [this.activities[this.event], this.report.events[this.event]];
    const graph = new FlameGraph(this.stacks.frames, activity, section, (listing) => {
      this.listing = listing;
      this.built.delete(SOURCE);
      this.go(SOURCE);
    });
    this.graph = graph;
    const whole = section.whole.period || section.whole.samples;
    const timeline = new Timeline(activity, this.schedule, this.stacks.nanoseconds, whole, (chosen) =>
      graph.select(chosen),
    );
    const { prunedSamples, mergedThreads } = activity;
    const omissions = [
      prunedSamples > 0 &&
        `frames under ${this.stacks.leastPercent}% are merged into [pruned] in ${counted(prunedSamples, "sample")}`,
      mergedThreads > 0 && `the ${countText(mergedThreads)} lightest threads share one row`,
    ].filter(Boolean);
    const omitted = `To keep this page small, ${omissions.join(", and ")}. ${EXACT}`;
    return div("", omissions.length > 0 && note(omitted), timeline.element(), graph.element());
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
