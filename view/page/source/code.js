// Shows one file's text, and lets it be edited: a plain text area, with its own letters invisible, lies over the coloured lines.

import { fill, h } from "../dom.js";
import { commentStates, highlighted } from "./highlight.js";
import { linesOf, namesOf } from "./lines.js";

/** As in style/source.css. */
const LINE_HEIGHT = 20;
/** How many lines are coloured on each side of those in view. The others are plain text, which the browser can search. */
const MARGIN = 100;

export class CodeView {
  #numbers = h("pre", { class: "numbers", "aria-hidden": "true" });
  #text = h("pre", { class: "text" });
  #marker = h("div", { class: "marker", hidden: true });
  #editor = h("textarea", {
    spellcheck: "false",
    wrap: "off",
    autocapitalize: "off",
    "aria-label": "The source, to edit",
    hidden: true,
  });
  element = h(
    "div",
    { class: "code", tabindex: 0, role: "region", "aria-label": "Source" },
    h("div", { class: "sheet" }, this.#marker, this.#numbers, h("div", { class: "stack" }, this.#text, this.#editor)),
  );
  /** @type {string[]} */
  #lines = [];
  /** @type {boolean[]} */
  #inComment = [];
  /** @type {string | null} */
  #path = null;
  #coloured = { from: 0, to: 0 };

  /** @param {(text: string) => void} onEdit */
  constructor(onEdit) {
    this.#editor.addEventListener("input", () => {
      this.#setText(this.#editor.value);
      this.#marker.hidden = true;
      onEdit(this.#editor.value);
    });
    // It scrolls to its caret before the text below it has grown.
    this.#editor.addEventListener("scroll", () => {
      this.#editor.scrollTo(0, 0);
    });
    this.element.addEventListener("scroll", () => {
      const { from, to } = this.#inView(0);
      if (from < this.#coloured.from || to > this.#coloured.to) this.#colour();
    });
  }

  /**
   * @param {string} text
   * @param {string | null} path
   * @param {boolean} isEditable
   */
  show(text, path, isEditable) {
    this.#path = path;
    this.#editor.hidden = !isEditable;
    // Setting it forgets what can be undone.
    if (this.#editor.value !== linesOf(text).join("\n")) this.#editor.value = text;
    this.#setText(text);
  }

  /**
   * Marks a line and scrolls to it.
   * @param {number | undefined} row
   */
  mark(row) {
    this.#marker.hidden = row === undefined;
    if (row === undefined) {
      this.element.scrollTo(0, 0);
      this.#putCaret(0);
      return;
    }
    this.#marker.style.top = `${row * LINE_HEIGHT}px`;
    const { from, to } = this.#inView(0);
    if (row < from + 2 || row > to - 4) this.element.scrollTop = row * LINE_HEIGHT - this.element.clientHeight / 2;
    this.#putCaret(row);
  }

  get isEditable() {
    return !this.#editor.hidden;
  }

  /** @param {number} row */
  #putCaret(row) {
    const start =
      this.#lines.slice(0, row).reduce((sum, line) => sum + line.length + 1, 0) +
      (this.#lines[row] ?? "").search(/\S|$/);
    this.#editor.setSelectionRange(start, start);
  }

  /** Typing goes where the user is looking. */
  focus() {
    const [caret, { from, to }] = [
      linesOf(this.#editor.value.slice(0, this.#editor.selectionStart)).length - 1,
      this.#inView(0),
    ];
    if (caret < from || caret >= to) this.#putCaret(Math.floor((from + to) / 2));
    (this.#editor.hidden ? this.element : this.#editor).focus({ preventScroll: true });
  }

  /** @param {string} text */
  #setText(text) {
    this.#lines = linesOf(text);
    this.#inComment = commentStates(this.#lines);
    this.#numbers.textContent = namesOf(this.#lines, this.#path)
      .map((name) => name?.line ?? "·")
      .join("\n");
    this.#colour();
  }

  /** @param {number} margin */
  #inView(margin) {
    const first = Math.floor(this.element.scrollTop / LINE_HEIGHT);
    return {
      from: Math.max(0, first - margin),
      to: Math.min(this.#lines.length, first + Math.ceil(this.element.clientHeight / LINE_HEIGHT) + margin),
    };
  }

  #colour() {
    const { from, to } = (this.#coloured = this.#inView(MARGIN));
    const plain = (/** @type {string[]} */ lines) => h("div", {}, lines.map((line) => `${line}\n`).join(""));
    const coloured = this.#lines
      .slice(from, to)
      .map((line, at) => [highlighted(line, this.#inComment[from + at]), "\n"]);
    fill(this.#text, plain(this.#lines.slice(0, from)), h("div", {}, coloured), plain(this.#lines.slice(to)));
  }
}
