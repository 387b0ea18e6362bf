// What `explain` has found: the causes with their evidence, and what it tried.

import { address } from "../address.js";
import { h } from "../dom.js";
import { capitalised, counted } from "../format.js";
import { namedCall, sentence } from "../links.js";
import { headline, notes, quotedLine, valuesButtons } from "./finding.js";

/** @param {Cause} cause */
function causeView({ cause, evidence, call, kernel, file, line, source }, /** @type {Suspect[]} */ calls) {
  const hasLine = file !== undefined && line !== undefined;
  return h(
    "section",
    { class: "cause" },
    h(
      "h2",
      {},
      h("span", { class: "verdict differs" }, cause),
      namedCall(calls.find((it) => it.call === call) ?? { call, kernel, function: "" }),
    ),
    evidence.split("\n").map((text) => h("p", {}, sentence(capitalised(text)))),
    hasLine && [
      quotedLine(call, { file, line, text: source ?? "" }),
      h(
        "p",
        { class: "actions" },
        h("a", { class: "button primary", href: address("source", { call, file, line, edit: 1 }) }, "Edit this line"),
      ),
    ],
  );
}

/**
 * @param {Explanation} explained
 * @param {Job} job
 */
export function explanation({ causes, finding, calls, inconclusive, remarks, tried, not_tried: untried }, job) {
  const examined = calls.length === 1 && calls[0] ? namedCall(calls[0]) : counted(calls.length, "call");
  return [
    causes.map((cause) => causeView(cause, calls)),
    causes.length === 0 && [
      h("h2", {}, h("span", { class: "verdict incomplete" }, "no cause"), "No cause was found in ", examined),
      inconclusive !== null &&
        h("p", { class: "note warning" }, "That shows nothing, since ", sentence(inconclusive), "."),
    ],
    finding &&
      h("section", { class: "cause" }, headline(finding), h("p", { class: "actions" }, valuesButtons(finding, job))),
    job.edited.length > 0 && h("p", { class: "faint" }, `With your edit of ${job.edited.join(", ")}.`),
    notes("Also seen", remarks, true),
    tried.length > 0 &&
      h(
        "details",
        { open: causes.length === 0 },
        h("summary", {}, `Tried (${tried.length})`),
        h("p", {}, sentence(capitalised(tried.join(", "))), "."),
      ),
    notes(
      "Not tried",
      untried.map(({ experiment, reason, call }) => ({ call, reason: `${experiment}: ${reason}` })),
      causes.length === 0,
    ),
  ];
}
