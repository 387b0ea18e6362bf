// A build log, whose messages link to their lines.

import { h } from "../dom.js";
import { lastPart } from "../format.js";
import { lineAddress } from "../links.js";

const MAX_LINES = 2000;

/** A place as Clang writes it, where Intel's compiler has a number for the file; or as the older compilers of GPUs do. */
const PLACE =
  /((?:[A-Za-z]:)?[^\s:"][^:"]{0,1000}):(\d+):\d+|"([^"]+)", line (\d+)|(\S{1,1000})\((\d+)\)(?=: *(?:error|warning))/;

/**
 * @param {string} line
 * @param {number | null} call
 */
function message(line, call) {
  const severity = /\b(error|warning)\b/i.exec(line)?.[1];
  const kind = severity && `log-${severity.toLowerCase()}`;
  const found = call === null || line.length > 2000 ? null : PLACE.exec(line);
  if (!found) return h("div", { class: kind }, line || " ");
  const [file = "", number] = found.slice(1).filter(Boolean);
  const link = h("a", { href: lineAddress(call, file, number), title: file }, found[0].replace(file, lastPart(file)));
  return h("div", { class: kind }, line.slice(0, found.index), link, line.slice(found.index + found[0].length));
}

/**
 * @param {string} log
 * @param {number | null} call A call that uses the program; null if the log is not about one.
 */
export function buildLog(log, call) {
  const lines = log.trim().split(/\r?\n/);
  return h(
    "pre",
    { class: "log" },
    lines.slice(0, MAX_LINES).map((line) => message(line, call)),
    lines.length > MAX_LINES && `… and ${lines.length - MAX_LINES} more lines`,
  );
}
