// Says which memory is shown at which call, steps to other calls, and says what the trace lacks of it.

import { address, changed, go, only } from "../address.js";
import { button, h } from "../dom.js";
import { deviceName, grouped, size } from "../format.js";
import { namedCall } from "../links.js";
import { runAgain } from "../run/finding.js";
import { resultOf, start } from "../run/jobs.js";
import { rerunAgreement } from "../run/result.js";
import { deviceOnly, settingsControls } from "../run/settings.js";
import { get } from "../server.js";
import { status } from "../shell/status.js";
import { jumpControl } from "./controls.js";

/** @typedef {import("./shown.js").Shown} Shown */

/**
 * Goes to the previous or next command that changed these bytes.
 * @param {Shown} shown
 * @param {boolean} back
 */
export async function step(shown, back) {
  const at = await get("memory/step", { ...shown.query, job: null, back }, shown.signal);
  if (at === null) {
    const text = `No ${back ? "earlier" : "later"} command changes it.`;
    document.querySelector(".stepper [role=status]")?.replaceChildren(text);
    return;
  }
  // What was computed for a whole `host` trace holds at every call.
  go({ at, job: !shown.rerun && status.contents === "host" ? shown.params.get("job") : null });
}

/** @param {Shown} shown */
function typeOf({ array: { image, type, repeats, count, width, height, depth, bytes, size: each }, hasRows, params }) {
  const sides = hasRows ? [width, height, ...(depth > 1 ? [depth] : [])].join(" × ") : `${grouped(count)} elements`;
  const rest = bytes - count * each;
  return [
    image !== null && !params.has("type") ? `image of ${image}` : `${repeats > 1 ? `${repeats} × ` : ""}${type}`,
    hasRows && image === null && !params.has("width") ? `${sides}, guessed` : sides,
    rest > 0 ? `${size(bytes)}, of which the last ${rest} B are not shown` : size(bytes),
  ].join(" · ");
}

/** @param {Shown} shown */
export function heading(shown) {
  const { array, params } = shown;
  const kept = only(params, ["job", "show"]);
  const tabs = array.arguments.map(({ index, name }) =>
    h(
      "a",
      {
        class: "button",
        href: address("memory", { call: array.at, arg: index, ...kept }),
        title: `Argument ${index}`,
        "data-name": `arg ${index}`,
        "aria-current": index === array.arg_there ? "true" : null,
      },
      name ?? `arg ${index}`,
    ),
  );
  return [
    tabs.length > 0 && h("nav", { class: "segments arguments", "aria-label": "Arguments" }, tabs),
    h(
      "a",
      {
        class: "name",
        href: address("calls", { object: array.object, call: array.at }),
        title: "The calls that use it",
      },
      array.object,
    ),
    h("span", { class: "faint type" }, typeOf(shown)),
    jumpControl(shown),
    h("span", { class: "spacer" }),
    h(
      "div",
      { class: "stepper" },
      h("span", { class: "faint", role: "status" }),
      h("span", { class: "at" }, namedCall({ call: array.at, function: array.function, kernel: array.kernel })),
      array.kernel !== null && h("a", { href: address("source", { call: array.at }) }, "Source"),
      h(
        "div",
        { class: "segments" },
        button("‹ Previous change", () => step(shown, true), { title: "The previous command that changed it ([)" }),
        button("Next change ›", () => step(shown, false), { title: "The next command that changed it (])" }),
      ),
    ),
  ];
}

/**
 * @param {Shown} shown
 * @param {Job} job
 * @param {Results["rerun"]} rerun
 */
function verdict({ array }, job, rerun) {
  const { outcome } = rerun;
  const wrong = outcome.differences?.map(({ name, arg }) => name ?? (arg === null ? "this memory" : `argument ${arg}`));
  const text = wrong
    ? `Wrong values in ${wrong.join(", ")}, on ${deviceName(outcome.device)}.${outcome.varies ? " They vary between runs." : ""}`
    : rerunAgreement(rerun).join(". ");
  return h(
    "div",
    { class: "notice" },
    h("span", { class: `verdict ${outcome.verdict}` }, outcome.verdict),
    h("span", {}, text, job.request.edited && " Your edit was built."),
    h("span", { class: "spacer" }),
    wrong && button("Explain why", () => runAgain(job, { kind: "explain", call: array.at }), { class: "primary" }),
  );
}

/** @param {Shown} shown */
function offerToCompute({ array }) {
  const [before, after] = array.lacks;
  const which = before && after ? "before and after" : before ? "before" : "after";
  const why = {
    host: "It is a host trace, with only what the app sent and read.",
    sampled: "It is a sampled trace, and this call is no sample.",
    full: "",
  };
  const compute = async () => {
    go({ job: (await start({ kind: "compute", call: array.at }, deviceOnly())).id });
  };
  return h(
    "div",
    { class: "notice warning" },
    h("span", {}, `The trace lacks values ${which} this call. ${why[status.contents]}`),
    h("span", { class: "spacer" }),
    status.contents !== "full" && [settingsControls("device"), button("Compute them", compute, { class: "primary" })],
  );
}

/**
 * @param {Shown} shown
 * @param {Job | null} job
 */
export function notices(shown, job) {
  const [{ array }, rerun, computed] = [shown, resultOf(job, "rerun"), resultOf(job, "compute")];
  return [
    job && rerun && verdict(shown, job, rerun),
    computed &&
      h(
        "div",
        { class: "notice warning" },
        h("span", {}, `These values are not the app's: they were computed on ${deviceName(computed.device)}.`),
        h("span", { class: "spacer" }),
        h("a", { href: changed({ job: null }) }, "Show only what was recorded"),
      ),
    !job && array.lacks.includes(true) && offerToCompute(shown),
    array.absence !== null && h("div", { class: "notice warning" }, array.absence),
    array.is_overlapped &&
      h(
        "div",
        { class: "notice warning" },
        "Other commands used this memory while this one ran, so some changes may be theirs.",
      ),
  ];
}
