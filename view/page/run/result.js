// The result of a job, as the commands print it: what, where, evidence, and the next step.

import { address, visit } from "../address.js";
import { h } from "../dom.js";
import { counted, deviceName, size } from "../format.js";
import { namedCall } from "../links.js";
import { url } from "../server.js";
import { status } from "../shell/status.js";
import { button, pairs } from "../widgets.js";
import { explanation } from "./explanation.js";
import { finding, headline, notes, openValues, runAgain } from "./finding.js";
import { failure, resultOf } from "./jobs.js";
import { choose, devices } from "./settings.js";

/** The most findings, and launches' outputs, that are shown. */
const MAX_SHOWN = 30;

/** @param {Job} job */
export function titleOf({ request }) {
  const call = "call" in request && request.call !== null ? ` call ${request.call}` : "";
  const name = {
    bisect: "Bisect",
    explain: "Explain",
    report: "Bundle",
    rerun: "Rerun",
    history: "History at",
    values: "Values at",
    compute: "Compute",
    devices: "Devices",
  };
  return `${name[request.kind]}${call}${request.device === null ? "" : ` on device ${request.device}`}${request.edited ? ", edited" : ""}`;
}

/**
 * @param {Outcome} outcome
 * @param {Job} job
 */
function devicesOf({ device, reference }, job) {
  const right = reference ?? status.device;
  /** @type {[string, Child][]} */
  const rows = [
    [reference ? "Reference" : "Recorded on", right && deviceName(right)],
    ["Replayed on", deviceName(device)],
    ["Edited", job.edited.join(", ")],
    ["More options", job.request.build_options],
  ];
  return pairs(rows.filter(([, value]) => value));
}

/** @param {Outcome} outcome */
function agreement({ verdict, judged, rounded, compared_memory: hasCompared }) {
  if (verdict !== "same") return "Nothing was found, but not everything could be checked";
  if (!hasCompared) return "Every status agrees, but no memory was compared";
  return `${counted(judged, "command")} ${judged === 1 ? "agrees" : "agree"}${rounded > 0 ? `, ${rounded} of them up to rounding` : ""}`;
}

/** @param {Outcome} outcome */
function findingsOf(outcome) {
  return outcome.findings ?? (outcome.call === undefined ? [] : [/** @type {Finding} */ (outcome)]);
}

/** @param {Outcome} outcome */
function asides({ printed, skipped, adapted, inferred, unstable }) {
  const output = printed
    .slice(0, MAX_SHOWN)
    .map(({ call, text }) => [h("p", { class: "faint" }, `Call ${call}`), h("pre", {}, text)]);
  return [
    printed.length > 0 &&
      h("details", { open: true }, h("summary", {}, `Printed by ${counted(printed.length, "launch")}`), output),
    notes("Not run or not compared", skipped, true),
    notes("Too unstable to compare", unstable, true),
    notes("Adapted to this device", adapted),
    notes("Inferred", inferred),
  ];
}

/**
 * @param {Outcome} outcome
 * @param {Job} job
 */
async function bisected(outcome, job) {
  const [first, ...others] = findingsOf(outcome);
  if (first) {
    const more = others
      .slice(0, MAX_SHOWN)
      .map((it) =>
        h(
          "details",
          { open: first.handled && !it.handled },
          h("summary", {}, `${it.verdict}: `, namedCall(it)),
          finding(it, job),
        ),
      );
    return [
      headline(first),
      devicesOf(outcome, job),
      finding(first, job),
      more,
      others.length > MAX_SHOWN && h("p", {}, `And ${others.length - MAX_SHOWN} more.`),
      asides(outcome),
    ];
  }
  const untried = (await devices()).filter((device) => deviceName(device) !== deviceName(outcome.device));
  const onOthers = untried.map(({ index, platform, name }, at) =>
    button(
      `Bisect on ${platform}`,
      () => {
        choose({ device: index });
        return runAgain(job, { kind: "bisect", all: false }, { device: index });
      },
      { class: at === 0 ? "primary" : null, title: name },
    ),
  );
  return [
    h("h2", {}, h("span", { class: `verdict ${outcome.verdict}` }, outcome.verdict), agreement(outcome)),
    devicesOf(outcome, job),
    h(
      "p",
      { class: "actions" },
      onOthers,
      button("Look for mistakes that this device hides", () => runAgain(job, { kind: "explain", call: null })),
    ),
    asides(outcome),
  ];
}

/**
 * Whether a call goes wrong without the user's changes, with a sentence on that. Nothing if there are no changes.
 * @param {Results["rerun"]} rerun
 * @returns {[boolean, string]}
 */
function withoutChanges({ unchanged_verdict: verdict }) {
  if (verdict === null) return [false, ""];
  if (["differs", "error", "crash", "hang"].includes(verdict))
    return [true, `Without your changes, the verdict on this device is “${verdict}”.`];
  return [
    false,
    `Without your changes the verdict on this device is “${verdict}”, so this does not show that they mend anything.`,
  ];
}

/**
 * What a rerun that found nothing shows, in a heading and some sentences.
 * @param {Results["rerun"]} rerun
 * @returns {[string, string]}
 */
export function rerunAgreement(rerun) {
  const [{ outcome, inputs, runs }, [isMended, control]] = [rerun, withoutChanges(rerun)];
  if (outcome.verdict !== "same" || !outcome.compared_memory) return [agreement(outcome), control];
  const agrees = `${isMended ? "now " : ""}agrees with the ${outcome.reference ? "reference" : "recording"}`;
  if (inputs === "whole-trace") {
    const caveat =
      "The trace lacks this call's memory, so all of it was run, and the call's own results may not have been compared. To compare them, choose a device under “Compare with”.";
    return [`What the trace holds ${agrees}`, `${caveat} ${control}`];
  }
  const from = inputs === "recorded" ? "its recorded inputs" : "inputs that the reference computed";
  const rounded = outcome.rounded > 0 ? ", and differed only by rounding" : "";
  return [`It ${agrees}`, `It ran alone ${runs === 1 ? "once" : `${runs} times`}, from ${from}${rounded}. ${control}`];
}

/**
 * @param {Results["rerun"]} rerun
 * @param {Job} job
 */
function reran(rerun, job) {
  const { outcome, actual_call: hasValues } = rerun;
  const all = findingsOf(outcome);
  const first = all.find((it) => it.seen_in !== "recording" && !it.handled) ?? all[0];
  const open =
    hasValues !== null &&
    button("Show the values side by side", () => visit(openValues(callOf(job), first?.differences?.[0], job.id)));
  const [title, how] = first ? ["", withoutChanges(rerun)[1]] : rerunAgreement(rerun);
  return [
    first
      ? headline(first, "It differs")
      : h("h2", {}, h("span", { class: `verdict ${outcome.verdict}` }, outcome.verdict), title),
    how && h("p", {}, how),
    devicesOf(outcome, job),
    first ? finding(first, job, open || undefined) : h("p", { class: "actions" }, open),
    asides(outcome),
  ];
}

/** @param {Job} job */
function callOf({ request }) {
  return "call" in request ? (request.call ?? 0) : 0;
}

/**
 * @param {Results["report"]} report
 * @param {Job} job
 */
function bundled({ bytes, disclosed }, job) {
  return [
    h("h2", {}, "The bundle is ready"),
    h(
      "p",
      { class: "actions" },
      h(
        "a",
        { class: "button primary", href: url("bundle", { id: job.id }), download: "bug.zip" },
        `Download bug.zip (${size(bytes)})`,
      ),
    ),
    disclosed.length > 0 && [
      h("h3", {}, "It discloses"),
      h(
        "ul",
        {},
        disclosed.map((line) => h("li", {}, line)),
      ),
    ],
  ];
}

export function outdatedNote() {
  return h("p", { class: "note warning outdated" }, "You have edited the source since this run.");
}

/**
 * @param {Job} job One that has ended.
 * @returns {Promise<Child>}
 */
export async function result(job) {
  const [outcome, rerun, causes, report] = [
    resultOf(job, "bisect"),
    resultOf(job, "rerun"),
    resultOf(job, "explain"),
    resultOf(job, "report"),
  ];
  const { messages } = job.progress;
  return [
    job.is_outdated && outdatedNote(),
    job.state !== "done" && [h("h2", {}, titleOf(job)), failure(job)],
    outcome && (await bisected(outcome, job)),
    rerun && reran(rerun, job),
    causes && explanation(causes, job),
    report && bundled(report, job),
    job.state === "done" &&
      !(outcome ?? rerun ?? causes ?? report) &&
      h(
        "p",
        {},
        "It is done, and shows under ",
        h("a", { href: address("memory", { call: callOf(job) }) }, "Memory"),
        ".",
      ),
    messages.length > 0 && h("details", {}, h("summary", {}, "Messages"), h("pre", {}, messages.join("\n"))),
  ];
}
