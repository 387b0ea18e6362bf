// Says which memory is shown at which call, steps to other calls, and says what the trace lacks of it.

import { address, changed, current, go, only, query } from "../address.js";
import { h } from "../dom.js";
import { counted, deviceName, size } from "../format.js";
import { namedCall } from "../links.js";
import { runAgain } from "../run/finding.js";
import { resultOf, start } from "../run/jobs.js";
import { rerunAgreement } from "../run/result.js";
import { deviceOnly, settingsControls } from "../run/settings.js";
import { get } from "../server.js";
import { report } from "../shell/problems.js";
import { status } from "../shell/status.js";
import { button } from "../widgets.js";
import { jumpControl } from "./controls.js";

/** @typedef {import("./shown.js").Shown} Shown */

/** Steps are taken one after another, each from where the last one led. */
let stepping = Promise.resolve();

/**
 * Goes to the previous or next command that changed these bytes.
 * @param {Shown} shown
 * @param {boolean} back
 */
export function step(shown, back) {
  const place = () => only(current().params, ["call", "arg", "object", "at", "level"]);
  const take = async () => {
    const from = query(place());
    const at = current().screen === "memory" ? await get("memory/step", { ...place(), back }) : null;
    if (query(place()) !== from) return;
    if (at === null)
      document
        .querySelector(".stepper [role=status]")
        ?.replaceChildren(`No ${back ? "earlier" : "later"} command changes it.`);
    // What was computed for a whole `host` trace holds at every call.
    else go({ at, job: !shown.rerun && status.contents === "host" ? shown.params.get("job") : null });
  };
  return (stepping = stepping.then(take).catch(report));
}

/** @param {Shown} shown */
function typeOf({ array: { image, type, repeats, count, width, height, depth, bytes, size: each }, hasRows, params }) {
  const sides = hasRows ? [width, height, ...(depth > 1 ? [depth] : [])].join(" × ") : counted(count, "element");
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
  const kept = only(params, ["job", "show", "view"]);
  const tabs = array.arguments.map(({ index, name, is_changed: isChanged }) =>
    h(
      "a",
      {
        class: isChanged ? "button is-changed" : "button",
        href: address("memory", { call: array.at, arg: index, ...kept }),
        title: `Argument ${index}${isChanged ? ", which this call changed" : ""}`,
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
    ? `Wrong values in ${wrong.join(", ")}, on ${deviceName(outcome.device)}.${outcome.varies ? " Which ones varies from run to run." : ""}`
    : rerunAgreement(rerun).join(". ");
  return h(
    "div",
    { class: "notice" },
    h("span", { class: `verdict ${outcome.verdict}` }, outcome.verdict),
    h(
      "span",
      {},
      text,
      job.request.edited && (job.is_outdated ? " An earlier edit was built." : " Your edit was built."),
    ),
    outcome.differences?.some(({ arg }) => arg === null) &&
      rerun.differing.length > 1 &&
      h(
        "span",
        { class: "links" },
        rerun.differing.map((object) =>
          h("a", { href: changed({ object, arg: null, offset: null }) }, `object ${object}`),
        ),
      ),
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
