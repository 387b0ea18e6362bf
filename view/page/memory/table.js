// Values as a table. A row has a column for each channel of each of its elements.

import { fill, h } from "../dom.js";
import { Scroller } from "../scroller.js";
import { get, latestOnly } from "../server.js";
import { DIFFERS, MISSING, NEVER_WRITTEN, WRONG, mostTelling } from "./marks.js";
import { PANES } from "./shown.js";

/** @typedef {import("./shown.js").Shown} Shown */

/** As in style/memory.css. */
const ROW_HEIGHT = 24;
const LETTER_WIDTH = 7.3;
const PADDING = 16;

/** The most letters in a value of each size, but for floats and doubles. */
const LETTERS = new Map([
  [1, 4],
  [2, 6],
  [4, 11],
  [8, 20],
]);
const FLOAT_LETTERS = new Map([
  ["half", 13],
  ["float", 14],
  ["double", 23],
]);
const MAX_NAME = 24;

export class TableView {
  /** @type {Shown | null} */
  #shown = null;
  /** The cells that were fetched last, with their first row and column. @type {{row: number, column: number, cells: Cell[][]} | null} */
  #fetched = null;
  #revealed = "";
  #scrollers;
  #panes;
  #next;

  /**
   * @param {Pane[]} panes
   * @param {AbortSignal} signal
   */
  constructor(panes, signal) {
    this.#panes = panes;
    this.#next = latestOnly(signal);
    this.#scrollers = panes.map((_, at) => {
      const scroller = new Scroller(
        { class: "scroller values", role: "grid", "aria-label": "Values" },
        { row: ROW_HEIGHT, top: ROW_HEIGHT },
        () => void this.#moved(at),
      );
      scroller.element.addEventListener("keydown", (event) => {
        this.#key(event, scroller);
      });
      return scroller;
    });
    this.elements = this.#scrollers.map((scroller) => scroller.element);
  }

  /** The elements in a row. */
  get #across() {
    const shown = this.#shown;
    return !shown
      ? 1
      : shown.hasRows
        ? shown.array.width
        : shown.array.channels.length > 1
          ? 1
          : this.#panes.length > 1
            ? 2
            : 8;
  }

  /** @param {Shown} shown */
  async show(shown) {
    this.#shown = shown;
    const {
      array: { channels, count, width, height, depth },
      selected,
    } = shown;
    const [across, rows] = [this.#across, Math.ceil(count / this.#across)];
    const prefix = shown.hasRows ? String(across).length + 1 : 0;
    const letters = channels.reduce(
      (most, { type, size, name }) =>
        Math.max(most, FLOAT_LETTERS.get(type) ?? LETTERS.get(size) ?? 0, Math.min(MAX_NAME, prefix + name.length)),
      0,
    );
    const heading = shown.hasRows ? `${depth > 1 ? `${depth}:` : ""}${height}` : String(count);
    const place = selected && [
      Math.floor(selected.element / across),
      (selected.element % across) * channels.length + selected.channel,
    ];
    const isNew = this.#revealed !== (this.#revealed = [place, width].join());
    for (const scroller of this.#scrollers) {
      Object.assign(scroller.columns, {
        count: across * channels.length,
        size: Math.ceil(letters * LETTER_WIDTH) + PADDING,
        heading: Math.ceil(Math.max(4, heading.length) * LETTER_WIDTH) + PADDING,
      });
      scroller.rows.count = rows;
      scroller.element.style.setProperty("--cell", `${scroller.columns.size}px`);
      scroller.element.style.setProperty("--heading", `${scroller.columns.heading}px`);
      scroller.layOut();
      if (place && isNew)
        [scroller.rows, scroller.columns].forEach((axis, at) => {
          axis.reveal(place[at] ?? 0);
        });
      scroller.layOut();
    }
    await this.#moved(0);
  }

  /**
   * The other panes follow one that has scrolled.
   * @param {number} leader
   */
  async #moved(leader) {
    const [shown, { rows, columns } = {}] = [this.#shown, this.#scrollers[leader]];
    if (!shown || !rows || !columns) return;
    for (const other of this.#scrollers.filter((_, at) => at !== leader)) {
      [other.rows.first, other.columns.first] = [rows.first, columns.first];
      other.layOut();
    }
    const [row, column] = [rows.first, columns.first];
    const wanted = {
      ...shown.query,
      across: this.#across,
      row,
      rows: rows.visible + 1,
      column,
      columns: columns.visible + 1,
    };
    this.#fetched = { row, column, cells: await get("memory/cells", wanted, this.#next()) };
    this.#scrollers.forEach((scroller, at) => {
      this.#draw(shown, scroller, PANES.indexOf(this.#panes[at] ?? "right"));
    });
  }

  /**
   * @param {Shown} shown
   * @param {Scroller} scroller
   * @param {number} side
   */
  #draw(shown, scroller, side) {
    const { row: top = 0, column: left = 0, cells = [] } = this.#fetched ?? {};
    const [{ channels, height, depth }, across] = [shown.array, this.#across];
    const columnName = (/** @type {number} */ column) => {
      const [x, name] = [Math.floor(column / channels.length), channels[column % channels.length]?.name ?? ""];
      return across === 1 && !shown.hasRows
        ? name.replace(/^\./, "")
        : `${shown.hasRows ? "" : "+"}${x}${/^\w/.test(name) ? "." : ""}${name}`;
    };
    const rowName = (/** @type {number} */ row) =>
      !shown.hasRows ? row * across : depth > 1 ? `${Math.floor(row / height)}:${row % height}` : row;
    const names = (cells[0] ?? []).map((_, at) =>
      h("span", { role: "columnheader", title: columnName(left + at) }, columnName(left + at)),
    );
    const rows = cells
      .filter((row) => row.length > 0)
      .map((row, down) =>
        h(
          "div",
          { role: "row" },
          h("span", { role: "rowheader" }, rowName(top + down)),
          row.map((cell, at) =>
            this.#cell(shown, cell, side, {
              element: (top + down) * across + Math.floor((left + at) / channels.length),
              channel: (left + at) % channels.length,
            }),
          ),
        ),
      );
    fill(
      scroller.content,
      h("div", { role: "row" }, h("span", { role: "columnheader", class: "corner" }), names),
      rows,
    );
  }

  /**
   * @param {Shown} shown
   * @param {Cell} cell
   * @param {number} side
   * @param {import("./shown.js").Spot} spot
   */
  #cell(shown, [texts, marks], side, spot) {
    const [own, between] = [marks[side] ?? 0, (marks[2] ?? 0) & (DIFFERS | WRONG)];
    // The recorded value is not the wrong one.
    const mark = mostTelling(side > 0 ? between & WRONG : 0) ?? mostTelling(own) ?? mostTelling(between & DIFFERS);
    const isSelected = spot.element === shown.selected?.element && spot.channel === shown.selected.channel;
    const text = own & MISSING ? (own & NEVER_WRITTEN ? "–" : "?") : side === 2 && !between ? "·" : texts[side];
    return h(
      "span",
      {
        role: "gridcell",
        class: mark?.name,
        title: mark && `${shown.nameOf(spot.element, spot.channel)}: ${mark.meaning}`,
        "aria-selected": isSelected,
        "data-value": `${spot.element}.${spot.channel}`,
        click: () => {
          shown.inspect(spot);
        },
      },
      text,
    );
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Scroller} scroller
   */
  #key(event, scroller) {
    const [shown, movement] = [this.#shown, scroller.movement(event)];
    if (!shown || (!movement && event.key !== "Enter")) return;
    event.preventDefault();
    const [width, columns] = [shown.array.channels.length, scroller.columns.count];
    const here = shown.selected
      ? shown.selected.element * width + shown.selected.channel
      : scroller.rows.first * columns + scroller.columns.first;
    const [down, right] = (shown.selected && movement) ?? [0, 0];
    const number = Math.max(0, Math.min(shown.array.count * width - 1, here + down * columns + right));
    const spot = { element: Math.floor(number / width), channel: number % width };
    if (movement) shown.select(spot);
    else shown.inspect(spot);
  }
}
