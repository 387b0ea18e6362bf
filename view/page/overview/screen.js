// The first screen: where the trace comes from, how it ended, what it lacks, its kernels, and what `check` finds.

import { address } from "../address.js";
import { fill, h } from "../dom.js";
import { capitalised, counted, duration, grouped } from "../format.js";
import { namedCall, sentence } from "../links.js";
import { get, latestOnly } from "../server.js";
import { showCommands } from "../shell/commands.js";
import { progressed, status } from "../shell/status.js";
import { pairs, table } from "../widgets.js";

/** The rows of `clreplay info` that have a place of their own. */
const APART = ["ended", "limitations", "calls", "contents"];
const MAX_LINES = 50;

/** @type {Record<Status["contents"], string | null>} */
const LACKS = {
  full: null,
  host: "The memory before and after launches: it is a `host` trace, with only what the app sent and read. The Memory screen can compute the rest on a device.",
  sampled:
    "The memory before and after most launches: it is a `sampled` trace. The Memory screen can compute the rest on a device.",
};

/**
 * @param {string} title
 * @param {Child[]} children
 */
function card(title, ...children) {
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), children);
}

/** @param {string[]} lines */
function listed(lines) {
  const rest = lines.length - MAX_LINES;
  return [
    lines.slice(0, MAX_LINES).map((line) => h("p", {}, sentence(capitalised(line)))),
    rest > 0 && h("p", {}, `And ${grouped(rest)} more.`),
  ];
}

/**
 * @param {KernelRow} kernel
 * @param {number} longest
 */
function kernelRow({ shown, launches, failed, timed, seconds, first_call: first }, longest) {
  const bar = h("span", { class: "share" });
  bar.style.width = `${(100 * (seconds ?? 0)) / (longest || 1)}%`;
  return [
    [
      h("a", { class: "name", href: address("calls", { kernel: shown, call: first }) }, shown),
      failed > 0 &&
        h(
          "a",
          { class: "tag bad", href: address("calls", { kernel: shown, status: "errors" }) },
          `${grouped(failed)} failed`,
        ),
      timed > 0 && timed < launches && h("span", { class: "tag" }, `${grouped(timed)} timed`),
    ],
    grouped(launches),
    seconds === null ? "–" : duration(seconds * 1e6),
    seconds === null ? "–" : duration((seconds * 1e6) / timed),
    h("span", { class: "shares" }, bar),
    h(
      "span",
      { class: "links" },
      ["memory", "source"].map((screen) => h("a", { href: address(screen, { call: first }) }, capitalised(screen))),
    ),
  ];
}

/** @param {Overview} overview */
function kernels({ kernels: rows, kernel_count: count, has_device_times: hasDeviceTimes }) {
  if (rows.length === 0)
    return h("p", { class: "faint" }, status.is_indexed ? "No kernel is launched." : "Reading the calls…");
  const longest = rows[0]?.seconds ?? 0;
  const source = hasDeviceTimes
    ? "Times are the device's own."
    : "Times are those that capture saw, and include its own work.";
  const timing = rows.some((row) => row.seconds !== null) ? source : "This trace does not record when launches ended.";
  return [
    table(
      ["Kernel", "Launches#", "Time#", "Each#", "", "First launch"],
      rows.map((row) => kernelRow(row, longest)),
    ),
    h(
      "p",
      { class: "faint" },
      !status.is_indexed && "Still counting. ",
      count > rows.length && `${grouped(count - rows.length)} more are not listed. `,
      timing,
    ),
  ];
}

/**
 * @param {Remark} remark
 * @param {boolean} isFinding
 */
function remarkItem(remark, isFinding) {
  return h(
    "li",
    {},
    h("span", { class: isFinding ? "tag bad" : "tag" }, remark.rule),
    " ",
    namedCall(remark),
    remark.count > 1 && h("span", { class: "faint" }, `, and ${grouped(remark.count - 1)} more like it`),
    h("p", {}, sentence(capitalised(remark.message))),
  );
}

/** @param {Overview} overview */
function checked({ check, is_complete: isComplete }) {
  if (!check) return h("p", { class: "faint" }, "Checking…");
  const nothing = isComplete
    ? "No misuse of the API was found."
    : "No misuse of the API was found, but the trace is incomplete.";
  return [
    check.findings.length === 0 && h("p", {}, nothing),
    h(
      "ul",
      { class: "remarks" },
      check.findings.map((it) => remarkItem(it, true)),
    ),
    check.notes.length > 0 && h("p", { class: "faint" }, "These notes are harmless, or cannot be shown to be wrong:"),
    h(
      "ul",
      { class: "remarks" },
      check.notes.map((it) => remarkItem(it, false)),
    ),
  ];
}

/** @param {Overview} overview */
function page(overview) {
  const lines = (/** @type {string} */ wanted) =>
    overview.about.filter(([label]) => label === wanted).flatMap(([, own]) => own);
  const lacks = [
    overview.is_complete ? [] : "Some of the app's calls: the trace is incomplete.",
    LACKS[status.contents] ?? [],
    lines("limitations").filter((line) => line !== "none"),
  ].flat();
  const origin = overview.about.filter(([label, own]) => own.length > 0 && !APART.includes(label));
  return [
    h(
      "div",
      { class: "lead" },
      h("h1", {}, `${counted(status.calls, "call")}, with ${counted(status.launches, "launch")}`),
      h("a", { class: "button primary", href: address("run") }, "Find what goes wrong on a device"),
    ),
    h("div", {}, card("Kernels", kernels(overview)), card("What check finds", checked(overview))),
    h(
      "div",
      {},
      card("How it ended", listed(lines("ended"))),
      card(
        "What it lacks",
        listed(lacks.length > 0 ? lacks : ["Nothing. It has the memory before and after each launch."]),
      ),
      card(
        "Where it comes from",
        pairs(origin.map(([label, own]) => [capitalised(label), own.map((line) => h("div", {}, line))])),
      ),
    ),
  ];
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} ended
 * @returns {ViewerScreen}
 */
export function overview(root, ended) {
  const next = latestOnly(ended);
  /** @param {AbortSignal} signal */
  async function show(signal) {
    const isFinal = status.is_checked;
    const found = await get("overview", {}, signal);
    fill(root, h("div", { class: "cards" }, page(found)));
    showCommands(found.commands);
    if (!isFinal) void progressed(signal).then(() => show(signal));
  }
  return { update: () => show(next()) };
}
