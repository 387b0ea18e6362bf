// The memory of one object at one call: before, after and their difference; or recorded, replayed and theirs.

import { address, adjust, go, numberIn, only, query } from "../address.js";
import { fill, focus, h, update } from "../dom.js";
import { finished, resultOf } from "../run/jobs.js";
import { result } from "../run/result.js";
import { get, latestOnly } from "../server.js";
import { showCommands } from "../shell/commands.js";
import { followCall } from "../shell/header.js";
import { isAbort, messageOf } from "../shell/problems.js";
import { progressed, status } from "../shell/status.js";
import { empty } from "../widgets.js";
import { Answers } from "./answers.js";
import { controls, viewOf } from "./controls.js";
import { heading, notices, step } from "./heading.js";
import { HistogramView } from "./histogram.js";
import { legend } from "./legend.js";
import { WRONG } from "./marks.js";
import { PictureView } from "./picture.js";
import { PlotView } from "./plot.js";
import { PLACE, SHAPE, Shown } from "./shown.js";
import { TableView } from "./table.js";
import { ValuePanel } from "./value.js";

/** @type {Record<ReturnType<typeof viewOf>, new (panes: Pane[], signal: AbortSignal) => import("./shown.js").View>} */
const VIEWS = { table: TableView, picture: PictureView, plot: PlotView, histogram: HistogramView };

/** The parameters that the user can set wrongly. */
const CHOSEN = ["type", "repeats", "level", "width", "height", "job"];

class MemoryScreen {
  #heading = h("div", { class: "toolbar heading" });
  #controls = h("div", { class: "toolbar" });
  #notices = h("div", { class: "notices" });
  #panes = h("div", { class: "panes" });
  #readout = h("div", { class: "readout" });
  /** @type {{key: string, view: import("./shown.js").View, legends: HTMLElement[], titles: HTMLElement[]} | null} */
  #layout = null;
  /** @type {Shown | null} */
  shown = null;
  #root;
  #answers;
  #value;
  #nextView;

  /**
   * @param {HTMLElement} root
   * @param {AbortSignal} ended
   */
  constructor(root, ended) {
    this.#root = root;
    this.#answers = new Answers(ended);
    this.#value = new ValuePanel();
    this.#nextView = latestOnly(ended);
  }

  /** @param {Child[]} children */
  #showInstead(...children) {
    this.shown = null;
    this.#layout = null;
    fill(this.#root, children);
  }

  /**
   * @param {URLSearchParams} params
   * @param {AbortSignal} signal
   */
  async update(params, signal) {
    if (!params.has("call")) return this.#openFirstLaunch(signal);
    const job = await this.#job(numberIn(params, "job"), signal);
    if (job && !resultOf(job, "compute") && (resultOf(job, "rerun")?.actual_call ?? null) === null)
      return this.#showWithoutValues(job, params);
    const [differing] = params.has("arg") || params.has("object") ? [] : (resultOf(job, "rerun")?.differing ?? []);
    if (differing !== undefined) {
      adjust({ object: differing });
      return;
    }
    this.#answers.keepOnly(query(only(params, [...PLACE, ...SHAPE])));
    const array = await this.#answers
      .get("memory", only(params, [...PLACE, ...SHAPE]), signal)
      .catch((/** @type {unknown} */ error) => {
        if (isAbort(error)) throw error;
        const plain = address(
          "memory",
          only(
            params,
            PLACE.filter((name) => !CHOSEN.includes(name)),
          ),
        );
        this.#showInstead(
          empty(
            h("p", { role: "alert" }, messageOf(error)),
            CHOSEN.some((name) => params.has(name)) &&
              h("a", { class: "button", href: plain }, "Show it as it was recorded"),
          ),
        );
      });
    if (!array) return;
    const shown = new Shown(array, params, job?.request.kind === "rerun" ? job : null, signal, this.#answers);
    if (await this.#opensAtWrongValue(shown)) return;
    this.shown = shown;
    followCall(array.at, array.kernel === null ? ["calls", "timeline"] : ["calls", "timeline", "source"]);
    shown.readout = (text) => {
      fill(this.#readout, text);
    };
    shown.inspect = (spot) => {
      this.#value.allowRun();
      const changes = { ...shown.selecting(spot), value: 1 };
      // The same address again would do nothing.
      if (params.has("value") && String(changes.offset) === params.get("offset")) adjust(changes);
      else go(changes);
    };
    if (!this.#panes.isConnected)
      fill(
        this.#root,
        this.#heading,
        this.#controls,
        this.#notices,
        h("div", { class: "body" }, this.#panes, this.#readout),
        this.#value.element,
      );
    update(this.#heading, heading(shown));
    update(this.#controls, controls(shown));
    this.#heading.querySelector(".arguments [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    fill(this.#notices, notices(shown, job));
    const own =
      job?.commands ??
      array.commands.filter((_, side) => shown.panes.some((pane) => pane !== (side ? "left" : "right")));
    showCommands(own);
    await Promise.all([this.#showPanes(shown, signal), this.#value.show(shown, signal)]);
  }

  /**
   * @param {Shown} shown
   * @param {AbortSignal} signal
   */
  async #showPanes(shown, signal) {
    const key = `${viewOf(shown)} ${shown.panes.join()}`;
    // A view that stays can keep its picture until the next has come.
    if (this.#layout?.key !== key) {
      const view = new VIEWS[viewOf(shown)](shown.panes, this.#nextView());
      const [legends, titles] = [shown.panes.map(() => h("div", { class: "legend" })), shown.panes.map(() => h("h3"))];
      this.#layout = { key, view, legends, titles };
      fill(
        this.#panes,
        shown.panes.map((pane, at) =>
          h(
            "section",
            { class: "pane", "data-pane": pane },
            h("div", { class: "pane-head" }, titles[at], legends[at]),
            view.elements[at],
          ),
        ),
      );
    }
    const { view, legends, titles } = this.#layout;
    await Promise.all([
      view.show(shown, signal),
      ...shown.panes.map(async (pane, at) => {
        const [title, element] = [titles[at], legends[at]];
        if (!title || !element) return;
        fill(title, shown.title(pane));
        element.ariaBusy = "true";
        fill(element, legend(shown, pane, await shown.summary(pane)));
        element.ariaBusy = null;
      }),
    ]);
  }

  /**
   * @param {number | null} id
   * @param {AbortSignal} signal
   */
  async #job(id, signal) {
    if (id === null) return null;
    const job = await get("job", { id }, signal).catch((/** @type {unknown} */ error) => {
      if (isAbort(error)) throw error;
    });
    if (job?.state !== "running") return job ?? null;
    const progress = empty();
    this.#showInstead(progress);
    showCommands(job.commands);
    return finished(id, progress, signal);
  }

  /**
   * @param {Job} job
   * @param {URLSearchParams} params
   */
  async #showWithoutValues(job, params) {
    const isRare = resultOf(job, "rerun")?.outcome.verdict === "differs";
    showCommands(job.commands);
    this.#showInstead(
      h(
        "div",
        { class: "result" },
        isRare &&
          h(
            "p",
            { class: "note warning" },
            "The difference did not show in the runs that kept their memory, so only these values are known.",
          ),
        await result(job),
        h(
          "p",
          {},
          h(
            "a",
            { href: address("memory", only(params, ["call", "arg", "object", "at"])) },
            "Show the memory as it was recorded",
          ),
        ),
      ),
    );
  }

  /** @param {Shown} shown */
  async #opensAtWrongValue(shown) {
    if (!shown.rerun || shown.params.has("offset")) return false;
    const [first, width] = [
      await get("memory/find", { ...shown.of("difference"), marks: WRONG, from: 0 }, shown.signal),
      shown.array.channels.length,
    ];
    if (first === null) return false;
    const spot = { element: Math.floor(first / width), channel: first % width };
    adjust({ ...shown.selecting(spot), channel: shown.channels.includes(spot.channel) ? null : spot.channel });
    return true;
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<void>}
   */
  async #openFirstLaunch(signal) {
    const isFinal = status.is_indexed;
    const firsts = (await get("overview", {}, signal)).kernels.map((kernel) => kernel.first_call);
    this.#showInstead(
      empty(
        isFinal
          ? [
              "No kernel is launched. To see other memory, choose a transfer under ",
              h("a", { href: address("calls") }, "Calls"),
              ".",
            ]
          : "Reading the calls…",
      ),
    );
    if (firsts.length > 0) adjust({ call: Math.min(...firsts) });
    else if (!isFinal) await progressed(signal).then(() => this.#openFirstLaunch(signal));
  }
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} ended
 * @returns {ViewerScreen}
 */
export function memory(root, ended) {
  const [screen, next] = [new MemoryScreen(root, ended), latestOnly(ended)];
  const stepping = (/** @type {boolean} */ back) => () => {
    if (screen.shown) void step(screen.shown, back);
  };
  return {
    update: (params) => screen.update(params, next()),
    keys: {
      "[": stepping(true),
      "]": stepping(false),
      g: () => {
        focus("[name=jump]");
      },
      Escape: () => {
        adjust({ value: null });
      },
    },
  };
}
