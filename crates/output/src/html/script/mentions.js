// Where the views refer to a function, a line, some data or a thread.

/** @import { Block, Ref, Reference, View } from "./model.js" */

/** Whether `part` is `member`, or lies within it. @param {string} part @param {string} member */
const isWithin = (part, member) => part.startsWith(member) && /^($|[.[|])/.test(part.slice(member.length));

/** What is said of a member concerns its type, and its parts. @param {Reference} reference @param {Reference} subject */
export function concerns({ kind, name, member }, subject) {
  if (kind !== subject.kind || name !== subject.name) return false;
  if (subject.member === undefined) return true;
  return member !== undefined && (isWithin(member, subject.member) || isWithin(subject.member, member));
}

/** The ways in which a sentence may name it, the longest first. @param {Reference} reference */
export function spellings({ name, member }) {
  const names = [name, name.replace(/^(struct|union|class|enum) /, "")];
  return member === undefined ? names : names.map((it) => `${it}.${member}`);
}

/** @param {Block} block @returns {Ref[][]} */
function rowsOfBlock(block) {
  switch (block.type) {
    case "table":
    case "facts":
      return (block.columns[0]?.cells ?? []).map((_, row) => block.columns.map((it) => it.references[row] ?? null));
    case "bars":
      return block.rows.map(({ label }) => label.map(([, reference]) => reference));
    case "layout":
      return block.members.map(({ reference }) => [reference]);
    default:
      return [];
  }
}

export class Mentions {
  /** @param {View[]} views @param {Reference[]} references */
  constructor(views, references) {
    const members = references.filter(({ member }) => member !== undefined);
    const bySpelling = new Map(members.flatMap((it) => spellings(it).map((name) => [name, it])));
    this.references = references.map((it) => (it.kind === "variable" && bySpelling.get(it.name)) || it);
    /** Each row has what one row of a table, one bar or one block refers to. Weightier rows come first. */
    this.views = views.map(({ name, blocks }) => {
      const rows = blocks.flatMap((block) => [block.about ?? [], ...rowsOfBlock(block)]);
      return { name, rows: rows.map((row) => row.flatMap((it) => this.resolve(it) ?? [])) };
    });
  }

  /** @param {Ref | undefined} reference @returns {Reference | null} */
  resolve = (reference) => (typeof reference === "number" ? this.references[reference] : reference) ?? null;

  /** @param {string} view @param {Reference} subject */
  isIn(view, subject) {
    const { rows = [] } = this.views.find(({ name }) => name === view) ?? {};
    return rows.some((row) => row.some((it) => concerns(it, subject)));
  }

  /** The first function or line that shares a row with the subject. @param {Reference} subject @param {string} kind */
  beside(subject, kind) {
    for (const row of this.views.flatMap(({ rows }) => rows)) {
      if (!row.some((it) => concerns(it, subject))) continue;
      // Of two lines, one is where the data was allocated, and that is in another function.
      if ([subject.kind, kind].includes("line") && row.filter((it) => it.kind === "line").length > 1) continue;
      const found = row.find((it) => it.kind === kind);
      if (found) return found.name;
    }
    return null;
  }
}
