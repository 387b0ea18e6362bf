// One value's history, the work-item and line that wrote it, and what that work-item computed.
//
// The history needs no device, so it is shown for any address. The rest runs kernels, so it waits for a click.

import { adjust, changed } from "../address.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { lineLink, sentence } from "../links.js";
import { cancel, failure, finished, resultOf, start } from "../run/jobs.js";
import { deviceOnly, devices, settingsControls } from "../run/settings.js";
import { get } from "../server.js";
import { showCommands } from "../shell/commands.js";
import { status } from "../shell/status.js";
import { button, empty } from "../widgets.js";
import { PANES } from "./shown.js";
import { workItemValues } from "./work_item.js";

/** @typedef {import("./shown.js").Shown} Shown */

/** How many changes are listed, and how many of the launches among them are run again. */
const MAX_CHANGES = 200;
const RERUNS = 4;

/**
 * How the commands name the selected value. One that is not aligned has no index, so its first byte stands for it.
 * @param {Shown} shown
 * @param {import("./shown.js").Spot} spot
 * @returns {ValueName}
 */
function nameOf(shown, spot) {
  const [{ channels, arg_there: arg, object }, offset] = [shown.array, shown.offsetOf(spot)];
  const { type = "uchar", size = 1 } = channels[spot.channel] ?? {};
  return offset % size === 0
    ? { arg, object, index: offset / size, type }
    : { arg, object, index: offset, type: "uchar" };
}

/**
 * Whether a job did this work, with these settings.
 * @param {Job} job
 * @param {object} asked
 */
function does(job, asked) {
  const own = new Map(Object.entries(job.request));
  return (
    ["running", "done"].includes(job.state) &&
    !job.is_outdated &&
    Object.entries(asked).every(([name, value]) => JSON.stringify(own.get(name)) === JSON.stringify(value))
  );
}

export class ValuePanel {
  #title = h("div", { class: "pane-head" });
  #history = h("section", { class: "history", "aria-label": "History" });
  #steps = h("section", { class: "work-item", "aria-label": "The work-item's values" });
  element = h(
    "aside",
    { class: "value", "aria-label": "The selected value", hidden: true },
    this.#title,
    h("div", { class: "split" }, this.#history, this.#steps),
  );
  #mayRun = false;
  /** The jobs that were started for the value. They are of no use once another is selected. @type {{value: string, ids: number[]}} */
  #started = { value: "", ids: [] };

  /** The next value that is shown was clicked. */
  allowRun() {
    this.#mayRun = true;
  }

  /**
   * @param {Shown} shown
   * @param {AbortSignal} signal
   */
  async show(shown, signal) {
    // Without a whole sandbox, a click on a value is not enough: the button has the warning beside it.
    const [spot, isClicked] = [shown.params.has("value") ? shown.selected : null, this.#mayRun && !status.sandbox_gap];
    const value = spot && nameOf(shown, spot);
    const key = JSON.stringify([shown.array.at, value]);
    this.#mayRun = false;
    this.element.hidden = !spot;
    if (key !== this.#started.value) {
      await Promise.allSettled(this.#started.ids.map(cancel));
      this.#started = { value: key, ids: [] };
      fill(this.#history);
      fill(this.#steps);
    }
    if (!spot || !value) return;
    await this.#showTitle(shown, spot, signal);
    const job = await this.#find(
      { kind: "history", call: shown.array.at, value, reruns: 0 },
      {},
      true,
      this.#history,
      signal,
    );
    if (job) this.#showHistory(job, shown, signal);
    if (resultOf(job, "history"))
      await this.#showWriter(shown, value, isClicked && (await devices()).length > 0, signal);
  }

  /**
   * @param {Shown} shown
   * @param {import("./shown.js").Spot} spot
   * @param {AbortSignal} signal
   */
  async #showTitle(shown, spot, signal) {
    const [[texts] = [[]]] = await shown.cellsOf(spot.element, [spot.channel], signal);
    const { index, type } = nameOf(shown, spot);
    fill(
      this.#title,
      h("h3", {}, h("code", {}, shown.array.name ?? shown.array.object, shown.nameOf(spot.element, spot.channel))),
      h("span", { class: "faint" }, `${type}, index ${index}`),
      PANES.slice(0, 2).map((pane, side) =>
        h(
          "span",
          { class: "side" },
          h("span", { class: "faint" }, `${shown.title(pane).toLowerCase()} `),
          h("code", {}, texts[side] ?? "?"),
        ),
      ),
      h("span", { class: "spacer" }),
      button(
        "Close",
        () => {
          adjust({ value: null });
        },
        { class: "quiet" },
      ),
    );
  }

  /**
   * The job that has done some work, or else a new one if `mayStart`.
   * @param {Work} work
   * @param {Partial<RunSettings>} settings
   * @param {boolean} mayStart
   * @param {HTMLElement} progress
   * @param {AbortSignal} signal
   */
  async #find(work, settings, mayStart, progress, signal) {
    const earlier = (await get("jobs", {}, signal)).find((job) => does(job, { ...work, ...settings }));
    const job = earlier ?? (mayStart ? await start(work, settings) : null);
    if (job && !earlier) this.#started.ids.push(job.id);
    if (job && signal.aborted) await cancel(job.id);
    return job && finished(job.id, progress, signal);
  }

  /**
   * @param {Job} job
   * @param {Shown} shown
   * @param {AbortSignal} signal
   */
  #showHistory(job, shown, signal) {
    showCommands(job.commands);
    const { changes, notes } = resultOf(job, "history") ?? {};
    if (!changes || !notes) {
      fill(this.#history, failure(job));
      return;
    }
    const item = (
      /** @type {Change} */ {
        call,
        function: name,
        kernel,
        by_command: byCommand,
        before,
        after,
        work_item: id,
        file,
        line,
      },
    ) =>
      h(
        "li",
        {},
        h(
          "div",
          {},
          !byCommand && "without a command, before ",
          h("a", { href: changed({ at: call, job: null }), title: "Show the memory there" }, `call ${call}`),
          ", ",
          h("code", {}, kernel ?? name),
          h("code", { class: "change" }, `${before ?? "?"} → ${after ?? "?"}`),
        ),
        id &&
          h(
            "div",
            { class: "writer" },
            button(
              `work-item (${id.join(", ")})`,
              () =>
                this.#showSteps(
                  shown,
                  { kind: "values", call, work_item: id, value: null },
                  true,
                  { file, line },
                  signal,
                ),
              { class: "link", name: `work-item ${call}` },
            ),
            file !== null && line !== null && [" at ", lineLink(call, file, line)],
          ),
        notes
          .filter((note) => note.call === call && byCommand)
          .map((note) => h("div", { class: "faint" }, sentence(note.reason))),
      );
    const isComputed = status.contents !== "full" && "reruns" in job.request && job.request.reruns > 0;
    fill(
      this.#history,
      h(
        "h4",
        {},
        `${counted(changes.length, "change")} up to call ${shown.array.at}, ${isComputed ? "as computed on the device" : "as recorded"}`,
      ),
      h("ol", {}, changes.slice(0, MAX_CHANGES).map(item)),
      changes.length > MAX_CHANGES && h("p", { class: "faint" }, `And ${changes.length - MAX_CHANGES} older.`),
    );
  }

  /**
   * @param {Shown} shown
   * @param {ValueName} value
   * @param {boolean} mayRun
   * @param {AbortSignal} signal
   */
  async #showWriter(shown, value, mayRun, signal) {
    const { at: call, may_write: mayWrite } = shown.array;
    const device = shown.rerun ? { device: shown.rerun.request.device } : deviceOnly();
    const job = await this.#find({ kind: "history", call, value, reruns: RERUNS }, device, mayRun, this.#steps, signal);
    const changes = resultOf(job, "history")?.changes;
    if (!job || !changes) {
      fill(
        this.#steps,
        empty(
          job && failure(job),
          h("p", {}, "The work-item and the line are found by running the launch again."),
          !shown.rerun && settingsControls("device"),
          button("Find the work-item", () => this.#showWriter(shown, value, true, signal), { class: "primary" }),
        ),
      );
      return;
    }
    this.#showHistory(job, shown, signal);
    const newest = changes.find((change) => change.work_item);
    // A launch that stored the value that was already there is not among the changes.
    const isUnlisted = mayWrite && changes[0]?.call !== call && value.arg !== null;
    if (
      isUnlisted &&
      (await this.#showSteps(shown, { kind: "values", call, work_item: null, value }, mayRun, {}, signal))
    )
      return;
    if (newest)
      await this.#showSteps(
        shown,
        { kind: "values", call: newest.call, work_item: newest.work_item, value: null },
        mayRun,
        newest,
        signal,
      );
    else
      fill(
        this.#steps,
        empty(
          changes.some((change) => change.kernel !== null)
            ? "The work-item that wrote it was not found."
            : "No launch has changed this value.",
        ),
      );
  }

  /**
   * Says whether there are any.
   * @param {Shown} shown
   * @param {Work & {kind: "values"}} work
   * @param {boolean} mayRun
   * @param {{file?: string | null, line?: number | null}} store
   * @param {AbortSignal} signal
   */
  async #showSteps({ rerun }, work, mayRun, store, signal) {
    const {
      device,
      reference,
      edited,
      build_options: options,
    } = rerun?.request ?? { ...deviceOnly(), reference: null, edited: false, build_options: "" };
    const job = await this.#find(
      work,
      { device, reference, edited, build_options: options },
      mayRun,
      this.#steps,
      signal,
    );
    const values = resultOf(job, "values");
    if (job && values) showCommands(job.commands);
    fill(
      this.#steps,
      values
        ? workItemValues(work.call, values, await get("source", { call: work.call }, signal), edited, store)
        : job && failure(job),
    );
    if (values && resultOf(rerun, "rerun")?.outcome.varies) {
      const doubt =
        "The results vary, so this work-item may have been right in this run, or another may have overwritten its value. “Explain why” looks for that.";
      this.#steps.querySelector("h4")?.after(h("p", { class: "faint doubt" }, doubt));
    }
    this.#steps.querySelector(".is-store")?.scrollIntoView({ block: "nearest" });
    return values !== null;
  }
}
