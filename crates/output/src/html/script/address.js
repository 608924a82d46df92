// What is shown, kept in the address after the #. So Reload and Back keep it, and it can be sent to someone.

/**
 * @typedef {Record<string, string | number | null>} Place New values for some keys. Null or "" removes a key.
 * @typedef {"link" | "control" | "edit" | "history"} Cause Successive edits of the same keys are one step of Back.
 */

/** Browsers refuse to change the address many times a second, as dragging a slider would. */
const LEAST_MILLISECONDS = 100;

const currentKeys = () => new URLSearchParams(location.hash.slice(1));

/** @param {Place} place */
export function fragmentOf(place, keys = new URLSearchParams()) {
  for (const [key, value] of Object.entries(place)) {
    if (value === null || value === "") keys.delete(key);
    else keys.set(key, `${value}`);
  }
  return `#${`${keys}`.replaceAll("%3A", ":").replaceAll("%2C", ",")}`;
}

class Address {
  keys = currentKeys();
  /** The keys of the last change, if that was an edit. */
  edited = "";
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  pause;
  /** @type {(cause: Cause) => void} */
  onChange = () => {};

  constructor() {
    addEventListener("popstate", ({ state }) => {
      const theme = this.get("theme");
      [this.keys, this.edited] = [currentKeys(), ""];
      // Only an address that was typed has no state. The theme is no step of Back.
      this.replace(state || !this.get("theme") ? { theme } : {});
      this.onChange(state ? "history" : "link");
    });
  }

  /** Anyone may have written it. @param {string} key */
  get = (key) => this.keys.get(key) ?? "";

  /** A whole number up to `most`, or else `usual`. @param {string} key @param {number} most @param {number} usual */
  number(key, most, usual) {
    return /^\d+$/.test(this.get(key)) && Number(this.get(key)) <= most ? Number(this.get(key)) : usual;
  }

  /** @param {Place} place @param {Cause} cause */
  go(place, cause = "control") {
    const edited = cause === "edit" ? `${Object.keys(place)}` : "";
    if (edited && edited === this.edited) this.replace(place);
    else if (fragmentOf(place, new URLSearchParams(this.keys)) !== fragmentOf({}, this.keys)) {
      this.write();
      history.pushState(true, "", fragmentOf(place, this.keys));
      this.edited = edited;
    }
    this.onChange(cause);
  }

  /** Adds no step of Back, and draws nothing. @param {Place} place */
  replace(place) {
    fragmentOf(place, this.keys);
    if (this.pause !== undefined) return;
    this.write();
    this.pause = setTimeout(() => {
      this.pause = undefined;
      this.write();
    }, LEAST_MILLISECONDS);
  }

  write() {
    const fragment = fragmentOf({}, this.keys);
    if (!history.state || fragment !== (location.hash || "#")) history.replaceState(true, "", fragment);
  }
}

export const address = new Address();
