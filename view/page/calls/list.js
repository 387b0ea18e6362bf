// The rows of the list of calls. Only those in view, and a few more, are fetched.

import { adjust, go, query } from "../address.js";
import { fill, h } from "../dom.js";
import { Scroller } from "../scroller.js";
import { get, latestOnly, sleep } from "../server.js";
import { status } from "../shell/status.js";
import { empty } from "../widgets.js";

/** As in style/calls.css. */
const ROW_HEIGHT = 24;
/** How many rows are fetched on each side of those in view. */
const MARGIN = 20;

/**
 * A call's arguments and result, without what the row says in another way. A launch's size matters most, so it comes first.
 * @param {string} text
 * @param {CallRow} row
 */
function shortened(text, { kernel }) {
  const [, handles, sizes = "", result] = /^\((.*?)`.*`, work_dim=\d+, (.*)\)(.*)$/s.exec(text) ?? [];
  const short =
    kernel !== null && handles
      ? `(${sizes.replace(/\w+=NULL, |, \w+=NULL/g, "")}, ${handles.trim()})${result ?? ""}`
      : text;
  return short.replace(/ = CL_SUCCESS$/, "");
}

export class CallListView {
  #scroller = new Scroller(
    { class: "scroller call-list", role: "listbox", "aria-label": "Calls" },
    { row: ROW_HEIGHT },
    () => {
      this.#moved();
    },
  );
  element = this.#scroller.element;
  /** @type {Query} */
  #filter = {};
  /** @type {number | null} */
  #selected = null;
  /** The rows that were fetched last, by their places in the list. @type {Map<number, CallRow>} */
  #rows = new Map();
  /** The row that the keys move from. */
  #cursor = -1;
  #hasMoved = false;
  #isComplete = false;
  #showsThreads = false;
  #nextRows;
  #nextSearch;
  #nextKey;
  #onList;

  /**
   * @param {AbortSignal} signal
   * @param {(list: CallList) => void} onList
   */
  constructor(signal, onList) {
    this.#nextRows = latestOnly(signal);
    this.#nextSearch = latestOnly(signal);
    this.#nextKey = latestOnly(signal);
    this.#onList = onList;
    this.element.addEventListener("keydown", (event) => {
      const [rows] = this.#scroller.movement(event) ?? [0];
      if (rows === 0) return;
      event.preventDefault();
      // The selected call may not pass the filter. The cursor is then on the next that does.
      const isAhead =
        rows > 0 && (this.#rows.get(this.#cursor)?.call ?? -1) > (this.#selected ?? Infinity) && !this.#hasMoved;
      this.#hasMoved = true;
      void this.#selectRow(this.#cursor + rows - Number(isAhead));
    });
  }

  /**
   * @param {Query} filter
   * @param {number | null} selected
   */
  async show(filter, selected) {
    if (query(filter) !== query(this.#filter)) {
      this.#filter = filter;
      this.#isComplete = false;
      this.#scroller.rows.first = 0;
      this.#cursor = -1;
      this.#rows.clear();
    }
    this.#selected = selected;
    const known = [...this.#rows].find(([, row]) => row.call === selected)?.[0];
    const signal = this.#nextSearch();
    if (this.#isComplete && known !== undefined) this.#reveal(known);
    else await this.#search(selected, signal);
  }

  /**
   * Learns how long the list is, and where a call lies in it. While the server has more to search, this goes on by itself.
   * @param {number | null} locate
   * @param {AbortSignal} signal
   */
  async #search(locate, signal) {
    const list = await get("calls", { ...this.#filter, count: 0, locate }, signal);
    this.#hasMoved = false;
    this.#scroller.rows.count = list.total;
    this.#isComplete = list.searched === null;
    this.#scroller.layOut();
    const isLocated = list.located !== null && (list.searched ?? Infinity) > (locate ?? 0);
    if (isLocated) this.#scroller.rows.reveal((this.#cursor = Math.min(list.located ?? 0, list.total - 1)));
    this.#scroller.layOut();
    if (!this.#isComplete)
      void sleep(status.is_indexed ? 0 : 100, signal).then(() => this.#search(isLocated ? null : locate, signal));
    await this.#fetch();
  }

  /** @param {number} row */
  #reveal(row) {
    this.#scroller.rows.reveal((this.#cursor = row));
    this.#scroller.refresh();
  }

  /** @param {number} wanted */
  async #selectRow(wanted) {
    const [row, signal] = [Math.max(0, Math.min(this.#scroller.rows.count - 1, wanted)), this.#nextKey()];
    this.#cursor = row;
    const found =
      this.#rows.get(row) ?? (await get("calls", { ...this.#filter, first: row, count: 1 }, signal)).rows[0];
    if (found) adjust({ call: found.call });
  }

  /** The rows that are at least partly in view. */
  get #inView() {
    const { first, visible, count } = this.#scroller.rows;
    return Array.from({ length: Math.max(0, Math.min(visible + 1, count - first)) }, (_, at) => first + at);
  }

  #moved() {
    this.#draw();
    if (this.#inView.some((row) => !this.#rows.has(row))) void this.#fetch();
  }

  async #fetch() {
    const [first, filter] = [Math.max(0, this.#scroller.rows.first - MARGIN), this.#filter];
    const list = await get(
      "calls",
      { ...filter, first, count: this.#scroller.rows.visible + 2 * MARGIN },
      this.#nextRows(),
    );
    if (filter !== this.#filter) return;
    this.#rows = new Map(list.rows.map((row, at) => [first + at, row]));
    this.#showsThreads ||= list.rows.some((row) => row.thread !== "thread 0");
    this.#onList(list);
    this.#draw();
  }

  #draw() {
    const nothing =
      this.#isComplete && empty(query(this.#filter) ? "No call passes these filters." : "The trace has no calls.");
    this.element.style.setProperty("--digits", String(String(status.calls).length));
    fill(
      this.#scroller.content,
      this.#inView.length > 0 ? this.#inView.map((row) => this.#rowElement(this.#rows.get(row))) : nothing,
    );
    this.element.setAttribute("aria-activedescendant", `call-${this.#selected ?? ""}`);
  }

  /** @param {CallRow | undefined} row */
  #rowElement(row) {
    if (!row) return h("div", { class: "call" });
    const [, name = row.line, rest = ""] = /^(\w+)(.*)$/s.exec(row.line) ?? [];
    const kind = `call${row.error ? " has-error" : ""}${row.kernel === null ? "" : " is-launch"}`;
    const choose = () => {
      go({ call: row.call });
    };
    return h(
      "div",
      {
        class: kind,
        id: `call-${row.call}`,
        role: "option",
        "aria-selected": row.call === this.#selected,
        click: choose,
      },
      h("span", { class: "number" }, row.call),
      this.#showsThreads &&
        h("span", { class: "thread" }, row.thread.replace(/process (\d+), thread /, "p$1 t").replace("thread ", "t")),
      h("span", { class: "function" }, name),
      row.kernel !== null && h("span", { class: "tag kernel" }, row.kernel),
      h("span", { class: "arguments" }, shortened(rest, row)),
      row.error && h("span", { class: "tag bad" }, row.error),
    );
  }
}
