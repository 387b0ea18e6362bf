// Runs the trace on a device, and shows the runs so far.

import { address, go, numberIn } from "../address.js";
import { fill, h } from "../dom.js";
import { get, latestOnly } from "../server.js";
import { showCommands } from "../shell/commands.js";
import { refreshStatus } from "../shell/status.js";
import { button, checkbox, empty } from "../widgets.js";
import { finished, start } from "./jobs.js";
import { result, titleOf } from "./result.js";
import { allSettings, editsControl, settingsControls } from "./settings.js";

const options = { all: false, redact: false };

function form() {
  const run = (/** @type {() => Work} */ work) => async () => {
    go({ job: (await start(work(), allSettings())).id });
  };
  return [
    settingsControls("all"),
    editsControl(),
    h(
      "div",
      { class: "action" },
      button(
        "Bisect",
        run(() => ({ kind: "bisect", all: options.all })),
        { class: "primary" },
      ),
      h("p", {}, "Finds the first call that fails or gives other values."),
      checkbox("Go on after the first", options.all, (all) => {
        options.all = all;
      }),
    ),
    h(
      "div",
      { class: "action" },
      button(
        "Explain",
        run(() => ({ kind: "explain", call: null })),
      ),
      h("p", {}, "Finds that call's cause, or mistakes that this device hides."),
    ),
    h(
      "div",
      { class: "action" },
      button(
        "Make a bundle",
        run(() => ({ kind: "report", redact: options.redact })),
      ),
      h("p", {}, "A report, a reduced trace and a C reproducer."),
      checkbox("Redact names, paths and, if it can, data", options.redact, (redact) => {
        options.redact = redact;
      }),
    ),
  ];
}

/**
 * @param {Job[]} jobs
 * @param {number | null} shown
 */
function earlierRuns(jobs, shown) {
  const runs = jobs.filter(
    (job) => job.state === "running" || ["bisect", "explain", "report", "rerun"].includes(job.request.kind),
  );
  return (
    runs.length > 0 && [
      h("h3", {}, "Runs"),
      runs.map((job) =>
        h(
          "a",
          {
            class: "item",
            href: address("run", { job: job.id }),
            "data-name": `run ${job.id}`,
            "aria-current": job.id === shown ? "true" : null,
          },
          h("span", {}, titleOf(job)),
          h("span", { class: "faint" }, job.verdict ?? job.state),
        ),
      ),
    ]
  );
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} ended
 * @returns {ViewerScreen}
 */
export function run(root, ended) {
  const [controls, list, shown, next] = [
    h("div", { class: "form" }),
    h("nav", { "aria-label": "Runs" }),
    h("div", { class: "result" }),
    latestOnly(ended),
  ];
  root.append(h("div", { class: "split" }, h("aside", {}, controls, list), shown));
  const formReady = refreshStatus().then(() => {
    fill(controls, form());
  });
  return {
    async update(params) {
      const [id, signal] = [numberIn(params, "job"), next()];
      const jobs = await get("jobs", {}, signal);
      await formReady;
      fill(list, earlierRuns(jobs, id));
      showCommands(jobs.find((job) => job.id === id)?.commands ?? ["clreplay devices"]);
      fill(
        shown,
        id === null &&
          empty(
            h("h2", {}, "Does this trace go wrong on your device?"),
            h("p", {}, "Choose a device, then Bisect. The trace's kernels run in a sandbox, and only when you ask."),
          ),
      );
      if (id === null) return;
      const job = await finished(id, shown, signal);
      const [view, after] = await Promise.all([result(job), get("jobs", {}, signal)]);
      fill(shown, view);
      fill(list, earlierRuns(after, id));
    },
  };
}
