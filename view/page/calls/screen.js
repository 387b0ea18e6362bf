// The list of calls, with its filters, beside the call that is selected.

import { numberIn, only } from "../address.js";
import { fill, focus, h } from "../dom.js";
import { sentence } from "../links.js";
import { get, latestOnly } from "../server.js";
import { showCommands } from "../shell/commands.js";
import { empty } from "../widgets.js";
import { messageOf } from "../shell/problems.js";
import { detail, follow } from "./detail.js";
import { FILTERS, FilterBar } from "./filters.js";
import { CallListView } from "./list.js";

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} ended
 * @returns {ViewerScreen}
 */
export function calls(root, ended) {
  const [filters, side, next] = [
    new FilterBar(ended),
    h("aside", { class: "detail", "aria-label": "The selected call" }),
    latestOnly(ended),
  ];
  /** @type {{list: string[], call: string[]}} */
  const commands = { list: [], call: [] };
  const list = new CallListView(ended, (found) => {
    filters.showCount(found);
    commands.list = found.commands;
    showCommands([...commands.list, ...commands.call]);
  });
  root.append(filters.element, h("div", { class: "split" }, list.element, side));
  list.element.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") side.querySelector(".to-memory")?.dispatchEvent(new MouseEvent("click"));
  });

  /**
   * @param {number | null} call
   * @param {AbortSignal} signal
   */
  async function showCall(call, signal) {
    if (call === null) fill(side, empty("Select a call to see its arguments."));
    commands.call = [];
    const found =
      call === null
        ? null
        : await get("call", { call }, signal).catch((/** @type {unknown} */ error) => {
            signal.throwIfAborted();
            fill(side, empty(h("p", { role: "alert" }, sentence(messageOf(error)))));
          });
    if (found) fill(side, detail(found));
    if (found) follow(found);
    commands.call = found?.commands ?? [];
    showCommands([...commands.list, ...commands.call]);
  }

  return {
    keys: {
      "/": () => {
        focus("[name=search]");
      },
      g: () => {
        focus("[name=jump]");
      },
    },
    async update(params) {
      const call = numberIn(params, "call");
      filters.show(params);
      await Promise.all([list.show(only(params, FILTERS), call), showCall(call, next())]);
    },
  };
}
