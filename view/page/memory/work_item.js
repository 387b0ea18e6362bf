// What one work-item computed, beside the lines that computed it.

import { address } from "../address.js";
import { h } from "../dom.js";
import { capitalised, lastPart } from "../format.js";
import { callLink, sentence } from "../links.js";
import { commentStates, highlighted } from "../source/highlight.js";
import { lineFinder, linesOf, namesOf } from "../source/lines.js";

/** A loop gives a line many values. This many show at once, and this many on a click. */
const FIRST_VALUES = 3;
const MAX_VALUES = 1000;
/** A gap of up to this many lines between two with values is shown too. */
const MAX_GAP = 6;

/** @param {Value | Value[]} value */
function text(value) {
  return Array.isArray(value) ? `(${value.join(", ")})` : String(value);
}

/** @param {Step} step */
function stepView({ name, text: statement, value, reference, differs }) {
  const label = name === statement || name.length > 32 ? "" : `${name} = `;
  const other =
    reference !== null &&
    text(reference) !== text(value) &&
    h("span", { class: "faint" }, ` (reference ${text(reference)})`);
  return h("span", { class: differs ? "step wrong" : "step", title: name }, label, h("b", {}, text(value)), other);
}

/** @param {Step[]} steps */
function stepsView(steps) {
  const rest = steps.slice(FIRST_VALUES, MAX_VALUES);
  const more = h(
    "details",
    { open: rest.some((step) => step.differs) },
    h("summary", {}, `${steps.length - FIRST_VALUES} more`),
    rest.map(stepView),
  );
  return [steps.slice(0, FIRST_VALUES).map(stepView), rest.length > 0 && more];
}

/**
 * @param {number} call
 * @param {WorkItemValues} values
 * @param {Source} source
 * @param {boolean} isEdited Whether the user's edits were built.
 * @param {{file?: string | null, line?: number | null}} store The line that wrote the value.
 */
export function workItemValues(call, { work_item: id, steps, notes }, source, isEdited, store) {
  const textOf = (/** @type {SourceFile} */ file) => (isEdited ? (file.edited ?? file.text) : file.text);
  const find = lineFinder(source.files, textOf);
  /** @type {Map<string, Step[]>} */
  const byLine = new Map();
  for (const step of steps) {
    const key = `${step.line} ${step.file}`;
    byLine
      .set(key, byLine.get(key) ?? [])
      .get(key)
      ?.push(step);
  }
  const stored = store.line ? find(store.file ?? "", store.line) : undefined;
  const placed = [...byLine.values()]
    .map((own) => ({ own, place: own[0] && find(own[0].file, own[0].line) }))
    .concat({ own: [], place: stored });

  const rows = source.files.flatMap((file, number) => {
    const here = placed.filter(({ place }) => place?.file === number);
    const marked = [...new Set(here.flatMap(({ place }) => place?.row ?? []))].sort((a, b) => a - b);
    const lines = linesOf(textOf(file));
    const [names, inComment] = [namesOf(lines, file.included_as), commentStates(lines)];
    const row = (/** @type {number} */ at, /** @type {boolean} */ isAfterGap) => {
      const { file: path = null, line = 0 } = names[at] ?? {};
      const kind = `${stored?.file === number && stored.row === at ? "is-store" : ""} ${isAfterGap ? "after-gap" : ""}`;
      return h(
        "tr",
        { class: kind.trim() },
        h(
          "th",
          {},
          h(
            "a",
            { href: address("source", { call, file: path, line }), title: path },
            isAfterGap && path !== null ? `${lastPart(path)}:` : "",
            line,
          ),
        ),
        h("td", {}, highlighted(lines[at]?.slice(0, 400) ?? "", inComment[at])),
        h("td", {}, stepsView(here.filter(({ place }) => place?.row === at).flatMap(({ own }) => own))),
      );
    };
    return marked.flatMap((at, place) => {
      const gap = at - (marked[place - 1] ?? -Infinity) - 1;
      return gap > MAX_GAP
        ? [row(at, true)]
        : Array.from({ length: gap + 1 }, (_, more) => row(at - gap + more, false));
    });
  });
  return [
    h("h4", {}, `Work-item (${id.join(", ")}) of `, callLink(call), isEdited && ", with your edit"),
    h("table", {}, h("tbody", {}, rows)),
    notes.map((note) => h("p", { class: "note warning" }, sentence(capitalised(note.reason)))),
  ];
}
