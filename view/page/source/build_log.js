// A build log, whose messages link to their lines.

import { h } from "../dom.js";
import { lastPart } from "../format.js";
import { lineAddress } from "../links.js";

const MAX_LINES = 2000;

/** A place as Clang writes it, where Intel's compiler has a number for the file; or as the older compilers of GPUs do. */
const PLACE =
  /((?:[A-Za-z]:)?[^\s:"][^:"]{0,1000}):(\d+):\d+|"([^"]+)", line (\d+)|(\S{1,1000})\((\d+)\)(?=: *(?:error|warning))/;

/** @param {string} line */
function severityOf(line) {
  return /\b(error|warning)\b/i.exec(line)?.[1]?.toLowerCase();
}

/** @param {string} line */
function placeIn(line) {
  const found = line.length > 2000 ? null : PLACE.exec(line);
  const [file = "", number] = found?.slice(1).filter(Boolean) ?? [];
  return found && { file, line: Number(number), text: found[0], index: found.index };
}

/** @param {string} log */
export function firstError(log) {
  return log
    .split("\n", MAX_LINES)
    .filter((line) => severityOf(line) === "error")
    .map(placeIn)
    .find(Boolean);
}

/**
 * @param {string} line
 * @param {number | null} call
 */
function message(line, call) {
  const [severity, place] = [severityOf(line), call === null ? null : placeIn(line)];
  const kind = { class: severity && `log-${severity}` };
  if (!place) return h("div", kind, line || " ");
  const { file, text, index } = place;
  const link = h(
    "a",
    { href: lineAddress(call, file, place.line), title: file },
    text.replace(file, () => lastPart(file)),
  );
  return h("div", kind, line.slice(0, index), link, line.slice(index + text.length));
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
