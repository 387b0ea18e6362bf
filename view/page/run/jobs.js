// Starts jobs, and shows their progress until they end.

import { fill, h } from "../dom.js";
import { grouped } from "../format.js";
import { sentence } from "../links.js";
import { get, post, sleep } from "../server.js";
import { messageOf } from "../shell/problems.js";
import { button } from "../widgets.js";

/** @type {Record<Work["kind"], string>} */
const DOING = {
  devices: "Asking the drivers",
  bisect: "Bisecting",
  explain: "Looking for the cause",
  report: "Writing the bundle",
  history: "Following the value",
  values: "Running the work-item",
  compute: "Computing the memory",
  rerun: "Running it again",
};

/**
 * Only a click or a key may lead here with work that runs the trace.
 * @param {Work} work
 * @param {Partial<RunSettings>} settings
 */
export async function start(work, settings = {}) {
  const job = /** @type {Job} */ (await post("job", { ...work, ...settings }));
  if (work.kind !== "devices") void markWhileRunning(job);
  return job;
}

/** @type {Set<number>} */
const running = new Set();

/**
 * A job goes on when its screen is left, so the tab under which it can be cancelled shows that.
 * @param {Job} job
 */
async function markWhileRunning({ id }) {
  const mark = () => document.querySelector("[data-tab=run]")?.classList.toggle("is-running", running.size > 0);
  running.add(id);
  try {
    for (;;) {
      await sleep(500);
      if (!(await get("jobs")).some((job) => job.id === id && job.state === "running")) break;
      mark();
    }
  } finally {
    running.delete(id);
    mark();
  }
}

/** @param {number} id */
export function cancel(id) {
  return post("cancel", { id });
}

/**
 * The result of a job of this kind, if it is done.
 * @template {keyof Results} Kind
 * @param {Job | null | undefined} job
 * @param {Kind} kind
 */
export function resultOf(job, kind) {
  return job?.request.kind === kind && job.state === "done" ? /** @type {Results[Kind]} */ (job.result) : null;
}

/**
 * Waits for a job's end, and meanwhile shows its progress in an element.
 * @param {number} id
 * @param {HTMLElement} element
 * @param {AbortSignal} signal
 */
export async function finished(id, element, signal) {
  const [bar, text] = [h("progress"), h("span", { class: "faint" })];
  for (let pause = 0; ; pause = Math.min(250, pause + 40)) {
    const job = await get("job", { id }, signal);
    if (job.state !== "running") return job;
    const { done, total, stage } = job.progress;
    const isCounted = done > 0 && done + 1 < total;
    if (isCounted) Object.assign(bar, { max: total, value: done });
    else bar.removeAttribute("value");
    fill(
      text,
      [isCounted && `call ${grouped(done)} of ${grouped(total)}`, stage, `${Math.floor(job.seconds)} s`]
        .filter(Boolean)
        .join(" · "),
    );
    if (pause === 0)
      fill(
        element,
        h(
          "div",
          { class: "running", role: "status" },
          h("strong", {}, DOING[job.request.kind]),
          bar,
          text,
          button("Cancel", () => cancel(id)),
        ),
      );
    await sleep(pause + 20, signal);
  }
}

/**
 * Why a job has no result.
 * @param {Job} job
 */
export function failure({ state, error }) {
  return state === "cancelled"
    ? h("p", { class: "note" }, "Cancelled.")
    : h("p", { class: "note bad", role: "alert" }, sentence(messageOf(error ?? "")));
}
