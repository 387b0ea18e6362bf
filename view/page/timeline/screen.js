// The timeline of threads and queues, above the call that is selected.

import { go, numberIn, record } from "../address.js";
import { detail, follow } from "../calls/detail.js";
import { Canvas, zoomed } from "../canvas.js";
import { fill, h } from "../dom.js";
import { counted, duration, grouped } from "../format.js";
import { callLink } from "../links.js";
import { get, latestOnly, sleep } from "../server.js";
import { showCommands } from "../shell/commands.js";
import { progressed } from "../shell/status.js";
import { button, empty } from "../widgets.js";
import { LABEL_WIDTH, draw, heightOf, laneAt, scrollFor, sliceAt } from "./draw.js";

/** The shortest time that fills the width, in microseconds. */
const NARROWEST = 10;
/** As many as the server sends at a time. */
const MAX_LANES = 100;

/**
 * @param {Slice} slice
 * @param {boolean} isCommand
 */
function lengthOf({ start, end, count, device_nanoseconds: measured }, isCommand) {
  if (!isCommand || count > 1) return duration(end - start);
  return measured === null ? `${duration(end - start)}, an estimate` : `${duration(measured / 1000)} on the device`;
}

class TimelineView {
  /** @type {Timeline | null} */
  #data = null;
  /** The times in view; null for all. @type {[number, number] | null} */
  #window = null;
  /** @type {number | null} */
  #selected = null;
  #firstLane = 0;
  /** The lane that the keys move in, among those that are drawn. */
  #lane = 0;
  #lanes = h("div", { class: "lanes" });
  #readout = h("span", { class: "readout", role: "status" });
  #notes = h("span", { class: "faint links" });
  #waits = h("p", { class: "waits" });
  #below = h("div", { class: "detail wide", "aria-label": "The selected call" });
  #nextWindow;
  #nextCall;

  /**
   * @param {HTMLElement} root
   * @param {AbortSignal} ended
   */
  constructor(root, ended) {
    this.#nextWindow = latestOnly(ended);
    this.#nextCall = latestOnly(ended);
    const pan = (/** @type {number} */ share) => () => {
      this.#pan(share * this.#pixels);
    };
    const zoom = (/** @type {number} */ factor) => () => {
      this.#zoom(factor, 0.5);
    };
    const all = () => {
      this.#move(null);
    };
    this.canvas = new Canvas(
      "Timeline",
      {
        resized: () => {
          if (this.#data) this.#move(this.#window);
        },
        click: (x, y) => {
          this.#click(x, y);
        },
        hover: (place) => {
          this.#hover(place);
        },
        drag: (x) => {
          this.#pan(x);
        },
        zoom: (factor, x) => {
          this.#zoom(factor, (x - LABEL_WIDTH) / this.#pixels);
        },
        keys: {
          ArrowLeft: pan(0.2),
          ArrowRight: pan(-0.2),
          ArrowUp: () => {
            void this.#changeLane(-1);
          },
          ArrowDown: () => {
            void this.#changeLane(1);
          },
          0: all,
        },
      },
      ended,
    );
    const legend = [
      ["launch", "Launch"],
      ["command", "Other command"],
      ["host", "Call"],
      ["bad", "Error"],
      ["wait", "Wait"],
    ];
    root.append(
      h(
        "div",
        { class: "toolbar" },
        h(
          "div",
          { class: "segments" },
          button("Zoom in", zoom(3)),
          button("Zoom out", zoom(1 / 3)),
          button("Show all", all),
        ),
        h(
          "span",
          { class: "legend" },
          legend.map(([kind, text]) => h("span", {}, h("i", { class: `swatch ${kind ?? ""}` }), text)),
        ),
        h("span", { class: "spacer" }),
        this.#readout,
      ),
      this.#lanes,
      h("div", { class: "toolbar plain" }, this.#waits, h("span", { class: "spacer" }), this.#notes),
      this.#below,
    );
    this.#lanes.append(this.canvas.box);
    this.#lanes.addEventListener("scroll", () => {
      if (this.#data) draw(this.canvas, this.#data, this.#view);
    });
    // Over the names, the wheel scrolls the lanes.
    this.#lanes.addEventListener(
      "wheel",
      (event) => {
        if (event.offsetX < LABEL_WIDTH) event.stopPropagation();
      },
      { capture: true },
    );
  }

  get #pixels() {
    return Math.max(1, this.canvas.width - LABEL_WIDTH);
  }

  /** With a margin, so that the first and last slices can be seen. @returns {[number, number]} */
  get #limits() {
    const { start = 0, end = 0 } = this.#data ?? {};
    const margin = Math.max(NARROWEST, (end - start) / 100);
    return [start - margin, end + margin];
  }

  get #view() {
    return {
      times: this.#window ?? this.#limits,
      selected: this.#selected,
      firstLane: this.#firstLane,
      top: this.#lanes.scrollTop,
    };
  }

  /** @param {URLSearchParams} params */
  async update(params) {
    const [from, to, signal] = [numberIn(params, "from"), numberIn(params, "to"), this.#nextCall()];
    this.#selected = numberIn(params, "call");
    this.#firstLane = numberIn(params, "lane") ?? 0;
    this.#window = from !== null && to !== null && from < to ? [from, to] : null;
    await this.#fetch(this.#nextWindow());
    const found = this.#data?.found;
    // A link from another screen names only the call.
    if (found && !params.has("from")) {
      const page = found.lane - (found.lane % MAX_LANES);
      this.#firstLane = page;
      this.#showLane(found.lane - page);
      record({ lane: page || null });
      const margin = Math.max(5 * NARROWEST, 4 * (found.end - found.start));
      this.#move(
        zoomed([found.start - margin, found.end + margin], 1, 0, { limits: this.#limits, narrowest: NARROWEST }),
      );
    }
    const call = this.#selected === null ? null : await get("call", { call: this.#selected }, signal);
    const hint = this.#data?.lane_count
      ? "Select a call or a command. Scroll to zoom, and drag to move."
      : "This trace has no timed calls.";
    fill(this.#below, call ? detail(call) : empty(hint));
    if (call) follow(call);
  }

  /** @param {AbortSignal} signal */
  async #fetch(signal) {
    const [from, to] = this.#window ?? [];
    const data = await get(
      "timeline",
      {
        from,
        to,
        pixels: Math.round(this.#pixels / 2),
        call: this.#selected,
        first_lane: this.#firstLane,
        in_lane: this.#firstLane + this.#lane,
      },
      signal,
    );
    this.#data = data;
    this.canvas.box.style.height = `${heightOf(data)}px`;
    draw(this.canvas, data, this.#view);
    showCommands(data.commands);
    this.#showNotes(data);
    if (!data.is_indexed) void progressed(signal).then(() => this.#fetch(signal));
  }

  /** @param {Timeline} data */
  #showNotes({ waits, untimed, lanes, lane_count: count, has_device_times: hasDeviceTimes }) {
    const awaited = waits.filter(({ to }) => to.call === this.#selected).map(({ from }) => from.call);
    const waiting = waits.filter(({ from }) => from.call === this.#selected).map(({ to }) => to.call);
    const list = (/** @type {string} */ label, /** @type {number[]} */ calls) =>
      calls.length > 0 && [label, calls.map((call, at) => [at > 0 && ", ", callLink(call)]), ". "];
    fill(this.#waits, list("It waits for ", awaited), list("It is waited for by ", waiting));
    const more = this.#firstLane + lanes.length;
    fill(
      this.#notes,
      count > 0 &&
        (hasDeviceTimes
          ? "Filled commands have device times; outlined ones are estimates. "
          : "Commands' times are estimates, which include capture's own work. "),
      untimed > 0 && `Commands whose end was not recorded (${grouped(untimed)}) are drawn where they were enqueued.`,
      count > lanes.length &&
        button(more < count ? "Next lanes" : "First lanes", () => {
          go({ lane: more < count ? more : null });
        }),
    );
  }

  /** @param {[number, number] | null} times */
  #move(times) {
    this.#window = times;
    if (this.#data) draw(this.canvas, this.#data, this.#view);
    const signal = this.#nextWindow();
    void sleep(40, signal).then(() => {
      record({ from: times?.[0].toFixed(1), to: times?.[1].toFixed(1) });
      return this.#fetch(signal);
    });
  }

  /**
   * @param {number} factor
   * @param {number} share
   */
  #zoom(factor, share) {
    this.#move(zoomed(this.#view.times, factor, Math.max(0, share), { limits: this.#limits, narrowest: NARROWEST }));
  }

  /** @param {number} pixels */
  #pan(pixels) {
    const [from, to] = this.#view.times;
    const shift = (-pixels / this.#pixels) * (to - from);
    this.#move(zoomed([from + shift, to + shift], 1, 0, { limits: this.#limits, narrowest: NARROWEST }));
  }

  /** @param {[number, number] | null} place */
  #hover(place) {
    const slice = place && this.#data && sliceAt(this.canvas, this.#data, this.#view, ...place);
    this.canvas.element.style.cursor = slice ? "pointer" : "";
    const what =
      slice &&
      (slice.count > 1
        ? `${counted(slice.count, "call")} from call ${slice.call} on`
        : `call ${slice.call}, ${slice.name}`);
    const isCommand = Boolean(place && this.#data?.lanes[laneAt(place[1])]?.is_queue);
    fill(this.#readout, slice && `${what ?? ""}: ${lengthOf(slice, isCommand)}`);
  }

  /**
   * A click on calls that share a pixel spreads them out.
   * @param {number} x
   * @param {number} y
   */
  #click(x, y) {
    const slice = this.#data && sliceAt(this.canvas, this.#data, this.#view, x, y);
    if (slice) this.#lane = laneAt(y);
    if (slice && slice.count > 1) this.#zoom(20, (x - LABEL_WIDTH) / this.#pixels);
    else this.#select(slice);
  }

  /**
   * One that is out of view comes to the middle.
   * @param {Slice | null | undefined} slice
   */
  #select(slice) {
    if (!slice) return;
    const [from, to] = this.#view.times;
    const shift = slice.end < from || slice.start > to ? slice.start - (from + to) / 2 : 0;
    go({ call: slice.call, from: (from + shift).toFixed(1), to: (to + shift).toFixed(1) });
  }

  /** @param {number} lane */
  #showLane(lane) {
    this.#lane = lane;
    this.#lanes.scrollTop = scrollFor(lane, this.#lanes.scrollTop, this.#lanes.clientHeight);
  }

  /** @param {number} by */
  async #changeLane(by) {
    this.#showLane(Math.max(0, Math.min((this.#data?.lanes.length ?? 1) - 1, this.#lane + by)));
    await this.#fetch(this.#nextWindow());
    const slices = this.#data?.lanes[this.#lane]?.slices;
    this.#select(
      slices?.find((slice) => slice.call >= (this.#selected ?? 0)) ??
        slices?.at(-1) ??
        this.#data?.neighbours?.findLast(Boolean),
    );
  }

  /** @param {boolean} back */
  step(back) {
    this.#select(this.#data?.neighbours?.[back ? 0 : 1]);
  }
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} ended
 * @returns {ViewerScreen}
 */
export function timeline(root, ended) {
  const view = new TimelineView(root, ended);
  return {
    update: (params) => view.update(params),
    keys: {
      "[": () => {
        view.step(true);
      },
      "]": () => {
        view.step(false);
      },
    },
  };
}
