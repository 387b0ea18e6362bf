// One call that went wrong, with its evidence and what to do next.

import { address, visit } from "../address.js";
import { h } from "../dom.js";
import { capitalised, grouped } from "../format.js";
import { callLink, lineLink, namedCall, sentence } from "../links.js";
import { status } from "../shell/status.js";
import { buildLog } from "../source/build_log.js";
import { highlighted } from "../source/highlight.js";
import { button, table } from "../widgets.js";
import { resultOf, start } from "./jobs.js";

/** The most reasons, calls beside one reason, and suspects that are shown. */
const MAX_LISTED = 30;
const MAX_CALLS = 4;

/** @type {Record<string, string>} */
const WHAT = {
  differs: "The first difference",
  error: "It fails",
  crash: "It crashes",
  hang: "It hangs",
  unsupported: "This device cannot run it",
};
const SEEN_IN = {
  recording: "in the recording only",
  replay: "on replay only",
  both: "in the recording and on replay",
};

/**
 * Starts other work as a job was run.
 * @param {Job} job
 * @param {Work} work
 * @param {Partial<RunSettings>} changes
 */
export function startLike({ request: { device, reference, edited, build_options: options } }, work, changes = {}) {
  return start(work, { device, reference, edited, build_options: options, ...changes });
}

/**
 * The same, and shows it.
 * @param {Job} job
 * @param {Work} work
 * @param {Partial<RunSettings>} changes
 */
export async function runAgain(job, work, changes = {}) {
  visit(address("run", { job: (await startLike(job, work, changes)).id }));
}

/**
 * The address of the values that a rerun leaves.
 * @param {number} call
 * @param {Difference | undefined} difference
 * @param {number} job
 */
export function openValues(call, difference, job) {
  return address("memory", {
    call,
    arg: difference?.arg,
    type: difference?.arg === null ? difference.type : null,
    job,
    show: "all",
  });
}

/**
 * Notes by their reasons.
 * @param {string} title
 * @param {Note[]} all
 */
export function notes(title, all, isOpen = false) {
  /** @type {Map<string, number[]>} */
  const reasons = new Map();
  for (const { call, reason } of all) reasons.set(reason, (reasons.get(reason) ?? []).concat(call ?? []));
  const items = [...reasons].slice(0, MAX_LISTED).map(([reason, calls]) =>
    h(
      "li",
      {},
      sentence(capitalised(reason)),
      " ",
      h(
        "span",
        { class: "links faint" },
        calls.slice(0, MAX_CALLS).map((call) => callLink(call)),
        calls.length > MAX_CALLS && `and ${calls.length - MAX_CALLS} more`,
      ),
    ),
  );
  return (
    all.length > 0 &&
    h("details", { open: isOpen }, h("summary", {}, `${title} (${grouped(reasons.size)})`), h("ul", {}, items))
  );
}

/**
 * @param {Finding} found
 * @param {string | undefined} differs What a difference is called.
 */
export function headline(found, differs = WHAT.differs) {
  const { verdict, launch, handled } = found;
  const what =
    found.seen_in === "recording"
      ? "It works here, but went wrong in the recording"
      : verdict === "differs"
        ? differs
        : WHAT[verdict];
  return h(
    "h2",
    {},
    h("span", { class: `verdict ${found.seen_in === "recording" ? "incomplete" : verdict}` }, verdict),
    `${what ?? ""}: `,
    namedCall(found),
    h(
      "span",
      { class: "faint" },
      launch !== undefined && ` (launch ${grouped(launch)} of ${grouped(status.launches)})`,
      handled && ", handled by the app",
    ),
  );
}

/**
 * A line of source, under a link to it.
 * @param {number} call
 * @param {SourceLine} line
 */
export function quotedLine(call, { file, line, text }) {
  return h(
    "div",
    { class: "quoted" },
    lineLink(call, file, line),
    h("code", {}, highlighted(text.trim().slice(0, 400))),
  );
}

/** @param {Difference} difference */
function isPrinted({ type }) {
  return type === "line" || type === "number";
}

/**
 * @param {Difference} difference
 * @param {Job} job
 */
function differenceView(difference, job) {
  const {
    arg,
    name,
    type,
    count,
    total,
    first_index: first,
    element,
    samples,
    max_error: error,
    max_index: where,
    allowed,
    inferred,
  } = difference;
  const label = arg === null ? "Memory" : [`Argument ${arg} `, name !== null && h("code", {}, name)];
  const what = isPrinted(difference)
    ? `${count} of ${total} printed ${type}s differ.`
    : [
        label,
        ` (${type}): ${grouped(count)} of ${grouped(total)} values ${count === 1 ? "differs, at" : "differ, from"} index ${first}`,
        element !== null && [", ", h("code", {}, element)],
        ".",
      ];
  const rows = samples.map(({ index, expected, actual }) => [index, expected, h("span", { class: "wrong" }, actual)]);
  return h(
    "div",
    { class: "difference" },
    h("p", {}, what),
    !isPrinted(difference) &&
      table(["Index#", job.request.reference === null ? "Recorded#" : "Reference#", "Replayed#"], rows),
    type !== "line" &&
      h(
        "p",
        { class: "faint" },
        `The largest error is ${error}, at index ${where}, where ${allowed === 0 ? "none" : allowed} is allowed.`,
      ),
    inferred.map((line) => h("p", { class: "faint" }, sentence(capitalised(line)))),
  );
}

/**
 * A finding has only a few of the wrong values, so the call is run again for all.
 * @param {Finding} found
 * @param {Job} job
 */
export function valuesButtons({ call, differences = [], damaged }, job) {
  // Those that are no arguments do not say which objects they are, so they share a button.
  const shown = differences
    .filter((it) => !isPrinted(it) && damaged === undefined)
    .filter((it, at, all) => all.findIndex(({ arg }) => arg === it.arg) === at);
  return shown.map((difference, at) =>
    button(
      shown.length > 1
        ? `Show the wrong values of ${difference.name ?? (difference.arg === null ? "other memory" : `argument ${difference.arg}`)}`
        : "Show the wrong values",
      async () => {
        visit(openValues(call, difference, (await startLike(job, { kind: "rerun", call })).id));
      },
      { class: at === 0 ? "primary" : null },
    ),
  );
}

/**
 * @param {Finding} found
 * @param {Job} job
 * @param {Child} open What leads to its values.
 */
export function finding(found, job, open = valuesButtons(found, job)) {
  const { call, status: code, reason, seen_in: seenIn, suspects = [], damaged, noticed_at: noticed } = found;
  const isOld = seenIn === "recording";
  const isBuild = /^cl(Build|Compile|Link)Program$/.test(found.function);
  const isAlone = resultOf(job, "rerun")?.inputs !== "whole-trace";
  // A rerun builds only its launch's program, and the user will want to run that launch again.
  const using = job.request.kind === "rerun" && isAlone ? job.request.call : call;
  return [
    (code ?? seenIn) && h("p", {}, code ? [h("code", {}, code), ", "] : "Seen ", seenIn && SEEN_IN[seenIn], "."),
    reason && h("p", {}, sentence(capitalised(reason))),
    found.differences?.map((difference) => differenceView(difference, job)),
    found.varies && h("p", { class: "note warning" }, "The results vary: this device gave different ones on a rerun."),
    found.source && !(isOld && job.request.edited) && quotedLine(using, found.source),
    found.log && [
      h("h3", {}, isOld ? "In the recording, the driver said" : "The driver said"),
      buildLog(found.log, isBuild ? using : null),
    ],
    suspects.length > 0 && [
      h("h3", {}, "It may have been caused by"),
      h(
        "ul",
        {},
        suspects.slice(-MAX_LISTED).map((it) => h("li", {}, namedCall(it))),
      ),
    ],
    h(
      "p",
      { class: "actions" },
      open,
      damaged !== undefined &&
        h(
          "a",
          { class: "button", href: address("memory", { call: noticed ?? call, object: damaged }) },
          "Show the damaged object as recorded",
        ),
      found.verdict !== "unsupported" && button("Explain why", () => runAgain(job, { kind: "explain", call })),
      (found.kernel !== null || isBuild) &&
        h("a", { class: "button", href: address("source", { call: using }) }, "Source"),
    ),
  ];
}
