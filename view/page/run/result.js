// The result of a job, as the commands print it: what, where, evidence, and the next step.

import { address, visit } from "../address.js";
import { button, h, pairs } from "../dom.js";
import { counted, deviceName, size } from "../format.js";
import { namedCall } from "../links.js";
import { url } from "../server.js";
import { status } from "../shell/status.js";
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
 * What a rerun that found nothing shows, in a heading and a sentence.
 * @param {Results["rerun"]} rerun
 * @returns {[string, string]}
 */
export function rerunAgreement({ outcome, is_alone: isAlone, runs, unchanged_verdict: unchanged }) {
  const right = outcome.reference ? "the reference" : "the recording";
  if (outcome.verdict !== "same") return [agreement(outcome), ""];
  const how = !isAlone
    ? `The trace lacks this call's memory, so all of it was run: ${agreement(outcome).toLowerCase()}.`
    : `It ran alone ${runs === 1 ? "once" : `${runs} times`}, from its recorded inputs${outcome.rounded > 0 ? ", and differed only by rounding" : ""}.`;
  if (unchanged === null) return [`It agrees with ${right}`, how];
  const isMended = ["differs", "error", "crash", "hang"].includes(unchanged);
  const control = isMended
    ? `Without your changes, the verdict is “${unchanged}”.`
    : `Without your changes the verdict is “${unchanged}”, so this does not show that they mend anything.`;
  return [`It ${isMended ? "now " : ""}agrees with ${right}`, `${how} ${control}`];
}

/**
 * @param {Results["rerun"]} rerun
 * @param {Job} job
 */
function reran(rerun, job) {
  const { outcome, actual_call: hasValues } = rerun;
  const [first] = findingsOf(outcome).filter((it) => !it.handled || it.call === callOf(job));
  const open =
    hasValues !== null &&
    button("Show the values side by side", () => {
      visit(openValues(callOf(job), first?.differences?.[0], job.id));
    });
  if (first)
    return [
      headline(first, "It differs"),
      devicesOf(outcome, job),
      finding(first, job, open || undefined),
      asides(outcome),
    ];
  const [title, how] = rerunAgreement(rerun);
  return [
    h("h2", {}, h("span", { class: `verdict ${outcome.verdict}` }, outcome.verdict), title),
    h("p", {}, how),
    devicesOf(outcome, job),
    h("p", { class: "actions" }, open),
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
