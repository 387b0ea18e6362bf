// Scrolls through more rows and columns than a browser can lay out. Only those in view are elements.

import { h } from "./dom.js";

/** Browsers cannot make an element much longer than this. Past it, a pixel of the scroll bar is more than a row's. */
const MAX_PIXELS = 8e6;

/** The rows, or the columns. */
class Axis {
  count = 0;
  first = 0;
  /** How many fit whole. */
  visible = 1;
  /** The scroll position that stands for `first`. */
  position = 0;
  /** What the wheel has moved, short of a whole row. */
  remainder = 0;

  /**
   * @param {number} size The pixels of each.
   * @param {number} heading The pixels before the first.
   */
  constructor(size, heading) {
    this.size = size;
    this.heading = heading;
  }

  get last() {
    return Math.max(0, this.count - this.visible);
  }

  get pixels() {
    return Math.min(MAX_PIXELS, this.last * this.size);
  }

  /** @param {number} first */
  moveTo(first) {
    this.first = Math.max(0, Math.min(this.last, Math.round(first)));
  }

  /**
   * One that is far away goes to the middle.
   * @param {number} place
   */
  reveal(place) {
    const nearest = Math.max(place - this.visible + 1, Math.min(place, this.first));
    this.moveTo(Math.abs(nearest - this.first) > 1 ? place - Math.floor(this.visible / 2) : nearest);
  }

  /** @param {number} position */
  follow(position) {
    if (Math.abs(position - this.position) >= 1) this.moveTo((position / (this.pixels || 1)) * this.last);
    this.position = position;
  }

  /** @param {number} pixels */
  turn(pixels) {
    const rows = Math.trunc((this.remainder + pixels) / this.size);
    this.remainder += pixels - rows * this.size;
    this.moveTo(this.first + rows);
  }
}

export class Scroller {
  /** What is in view. */
  content = h("div", { class: "scrolled" });
  #extent = h("div", { class: "extent" }, this.content);
  #onMove;

  /**
   * @param {Record<string, string>} attributes
   * @param {{row: number, column?: number, top?: number, left?: number}} sizes In pixels, with those of the headings.
   * @param {() => void} onMove Called when other rows or columns are in view.
   */
  constructor(attributes, { row, column = 1, top = 0, left = 0 }, onMove) {
    this.rows = new Axis(row, top);
    this.columns = new Axis(column, left);
    this.#onMove = onMove;
    this.element = h("div", { class: "scroller", tabindex: 0, ...attributes }, this.#extent);
    this.element.addEventListener("scroll", () => {
      const before = [this.rows.first, this.columns.first].join();
      this.rows.follow(this.element.scrollTop);
      this.columns.follow(this.element.scrollLeft);
      if (before !== [this.rows.first, this.columns.first].join()) onMove();
    });
    this.element.addEventListener(
      "wheel",
      (event) => {
        this.#wheel(event);
      },
      { passive: false },
    );
    new ResizeObserver(() => {
      if (this.element.isConnected) this.refresh();
    }).observe(this.element);
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    if (event.ctrlKey || Math.max(this.rows.pixels, this.columns.pixels) < MAX_PIXELS) return;
    event.preventDefault();
    const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : this.rows.size;
    (event.shiftKey ? this.columns : this.rows).turn(event.deltaY * scale);
    this.columns.turn(event.deltaX * scale);
    this.refresh();
  }

  /** Makes the scroll bars agree with the axes, after a change of those. */
  layOut() {
    const { rows, columns, element } = this;
    rows.visible = Math.max(1, Math.floor((element.clientHeight - rows.heading) / rows.size));
    columns.visible = Math.max(1, Math.floor((element.clientWidth - columns.heading) / columns.size));
    for (const axis of [rows, columns]) axis.moveTo(axis.first);
    Object.assign(this.content.style, { width: `${element.clientWidth}px`, height: `${element.clientHeight}px` });
    Object.assign(this.#extent.style, {
      width: `calc(100% + ${columns.pixels}px)`,
      height: `calc(100% + ${rows.pixels}px)`,
    });
    element.scrollTo(
      (columns.first / (columns.last || 1)) * columns.pixels,
      (rows.first / (rows.last || 1)) * rows.pixels,
    );
    [rows.position, columns.position] = [element.scrollTop, element.scrollLeft];
  }

  refresh() {
    this.layOut();
    this.#onMove();
  }

  /**
   * How many rows and columns a key moves by.
   * @param {KeyboardEvent} event
   * @returns {[number, number] | undefined}
   */
  movement({ key, altKey, metaKey }) {
    const { visible, count } = this.rows;
    /** @type {Record<string, [number, number]>} */
    const moves = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
      PageUp: [-visible, 0],
      PageDown: [visible, 0],
      Home: [-count, 0],
      End: [count, 0],
    };
    return altKey || metaKey ? undefined : moves[key];
  }
}
