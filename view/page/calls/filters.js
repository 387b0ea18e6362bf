// The bar above the list of calls: filters, search, and a jump to a number.

import { address, current, go, visit } from "../address.js";
import { fill, focus, h, update } from "../dom.js";
import { counted, grouped } from "../format.js";
import { get } from "../server.js";
import { progressed, status } from "../shell/status.js";
import { input, select } from "../widgets.js";

export const FILTERS = ["function", "kernel", "object", "thread", "status", "search"];

export class FilterBar {
  #controls = h("div", { class: "controls" });
  #count = h("span", { class: "count faint", role: "status" });
  element = h("div", { class: "toolbar" }, this.#controls, this.#count);
  /** @type {Routes["filters"]} */
  #choices = { function: [], kernel: [], thread: [], status: [] };

  /** @param {AbortSignal} signal */
  constructor(signal) {
    void this.#loadChoices(signal);
  }

  /** @param {AbortSignal} signal */
  async #loadChoices(signal) {
    for (let isFinal = false; !isFinal;) {
      isFinal = status.is_indexed;
      this.#choices = await get("filters", {}, signal);
      this.show(current().params);
      if (!isFinal) await progressed(signal);
    }
  }

  /** @param {URLSearchParams} params */
  #lists(params) {
    return Object.entries(this.#choices).map(([name, values]) => {
      const chosen = params.get(name) ?? "";
      const known = [...new Set([...values, chosen])].filter((it) => it && it !== "errors");
      /** @type {[string, string][]} */
      const options = known.sort(new Intl.Collator("en", { numeric: true }).compare).map((value) => [value, value]);
      if (name === "status") options.unshift(["errors", "Any error"]);
      const list = select(name, [["", `Any ${name}`], ...options], chosen, (value) => {
        go({ [name]: value || null });
      });
      return Object.assign(list, { ariaLabel: name, className: chosen ? "is-set" : "" });
    });
  }

  /** @param {URLSearchParams} params */
  show(params) {
    const text = (/** @type {string} */ name, /** @type {string} */ placeholder, /** @type {number} */ size) =>
      input(
        name,
        params.get(name),
        (value) => {
          go({ [name]: value });
        },
        { placeholder, size, "aria-label": name, class: params.has(name) ? "is-set" : "" },
      );
    const jump = input(
      "jump",
      null,
      (call) => {
        if (!call) return;
        const digits = call.replace(/[\s,_]/g, "");
        if (!/^\d+$/.test(digits)) throw new Error(`“${call}” is no call's number.`);
        visit(address("calls", { call: digits }));
        focus(".call-list");
      },
      { placeholder: "Go to call", size: 10, inputmode: "numeric", "aria-label": "Go to call" },
    );
    const clear = h("a", { href: address("calls", { call: params.get("call") }) }, "Clear");
    update(
      this.#controls,
      text("search", "Search", 18),
      this.#lists(params),
      text("object", "Any object", 10),
      Object.assign(clear, { hidden: !FILTERS.some((name) => params.has(name)) }),
      h("span", { class: "spacer" }),
      jump,
    );
  }

  /** @param {CallList} list */
  showCount({ total, searched }) {
    const all =
      total === status.calls ? counted(total, "call") : `${grouped(total)} of ${counted(status.calls, "call")}`;
    fill(
      this.#count,
      searched === null ? all : [`${grouped(total)} so far`, h("progress", { max: status.calls, value: searched })],
    );
  }
}
