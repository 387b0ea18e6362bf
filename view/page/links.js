// Links between the screens.

import { address, current, only } from "./address.js";
import { h } from "./dom.js";
import { lastPart } from "./format.js";

/**
 * @param {number} call
 * @param {string} text
 */
export function callLink(call, text = `call ${call}`) {
  return h("a", { href: address("calls", { call }) }, text);
}

/**
 * A call with its function, and its kernel if it is a launch.
 * @param {Suspect} suspect
 */
export function namedCall({ call, function: name, kernel }) {
  return [callLink(call), ", ", h("code", {}, kernel ?? name)];
}

/**
 * The address of a line. Within the Source screen it keeps the run that named the line, and the editor.
 * @param {number | null} call
 * @param {string | undefined} file
 * @param {number | string | undefined} line
 */
export function lineAddress(call, file, line) {
  const { screen, params } = current();
  return address("source", { call, file, line, ...(screen === "source" ? only(params, ["job", "edit"]) : {}) });
}

/**
 * A line of the program that a call uses.
 * @param {number} call
 * @param {string} file
 * @param {number} line
 */
export function lineLink(call, file, line) {
  return h("a", { class: "line-link", href: lineAddress(call, file, line), title: file }, `${lastPart(file)}:${line}`);
}

/**
 * A sentence from clreplay, with its `names` as code and its calls as links.
 * @param {string} text
 */
export function sentence(text) {
  return text.split(/(`[^`]+`|\b[Cc]all \d+\b)/).map((part, at) => {
    if (at % 2 === 0) return part;
    return part.startsWith("`") ? h("code", {}, part.slice(1, -1)) : callLink(Number(part.slice(5)), part);
  });
}
