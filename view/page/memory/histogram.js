// How many values lie in each part of the range.

import { go } from "../address.js";
import { Canvas } from "../canvas.js";
import { counted, grouped, short } from "../format.js";
import { checkbox } from "../widgets.js";
import { axes, seriesColour, shareAt } from "./chart.js";

/** @typedef {import("./shown.js").Shown} Shown */
/** @typedef {Routes["memory/histogram"] & {low: number, high: number, bins: number, isWhole: boolean}} Counts */

const REAL_BINS = 128;
const MAX_WHOLE_BINS = 256;

/** @param {Shown} shown */
export function histogramControl({ params }) {
  return checkbox("Logarithmic", params.has("log"), (isOn) => {
    go({ log: isOn ? 1 : null });
  });
}

/**
 * Each bin of integers holds equally many of them, or the bars would have a pattern of their own.
 * @param {Shown} shown
 * @param {Pane} pane
 * @param {AbortSignal} signal
 * @returns {Promise<Counts>}
 */
async function count(shown, pane, signal) {
  const [least, greatest] = pane === "difference" ? await shown.rangeOfDifferences() : await shown.range(false);
  const isWhole =
    shown.channels.every((channel) => !/half|float|double/.test(shown.array.channels[channel]?.type ?? "")) &&
    Math.abs(least) + Math.abs(greatest) < 2 ** 50;
  const span = Math.floor(greatest) - Math.ceil(least) + 1;
  const each = Math.ceil(span / MAX_WHOLE_BINS);
  const whole = {
    low: Math.ceil(least) - 0.5,
    high: Math.ceil(least) - 0.5 + Math.ceil(span / each) * each,
    bins: Math.ceil(span / each),
  };
  const bins = isWhole && span > 0 ? whole : { low: least, high: greatest, bins: REAL_BINS };
  return {
    ...(await shown.answers.get("memory/histogram", { ...shown.of(pane), ...bins }, signal)),
    ...bins,
    isWhole: isWhole && span > 0,
  };
}

export class HistogramView {
  /** @type {Shown | null} */
  #shown = null;
  /** @type {Counts[]} */
  #counts = [];
  /** The bin under the pointer, or that the keys have reached. @type {{pane: number, bin: number} | null} */
  #pointed = null;
  #panes;
  #canvases;

  /**
   * @param {Pane[]} panes
   * @param {AbortSignal} signal
   */
  constructor(panes, signal) {
    this.#panes = panes;
    this.#canvases = panes.map((_, pane) => {
      const moving = (/** @type {number} */ by) => () => {
        const bin = (this.#pointed?.pane === pane ? this.#pointed.bin : -1) + by;
        this.#point(pane, Math.max(0, Math.min((this.#counts[pane]?.bins ?? 1) - 1, bin)));
      };
      /** @type {Canvas} */
      const canvas = new Canvas(
        "Histogram",
        {
          resized: () => {
            this.#draw();
          },
          hover: (place) => {
            this.#point(pane, place ? Math.floor(shareAt(canvas, place[0]) * (this.#counts[pane]?.bins ?? 0)) : -1);
          },
          keys: { ArrowLeft: moving(-1), ArrowRight: moving(1), Home: moving(-Infinity), End: moving(Infinity) },
        },
        signal,
      );
      return canvas;
    });
    this.elements = this.#canvases.map((canvas) => canvas.box);
  }

  /**
   * @param {Shown} shown
   * @param {AbortSignal} signal
   */
  async show(shown, signal) {
    this.elements.forEach((box) => {
      box.ariaBusy = "true";
    });
    this.#counts = await Promise.all(this.#panes.map((pane) => count(shown, pane, signal)));
    this.#shown = shown;
    this.elements.forEach((box) => {
      box.ariaBusy = null;
    });
    this.#point(0, -1);
  }

  /**
   * @param {number} pane
   * @param {number} bin
   */
  #point(pane, bin) {
    const counts = this.#counts[pane];
    if (!counts) return;
    const { low, high, bins, isWhole, series, outside } = counts;
    this.#pointed = bin >= 0 && bin < bins ? { pane, bin } : null;
    const edge = (/** @type {number} */ at) => low * (1 - at / bins) + high * (at / bins);
    const [from, to] = isWhole
      ? [Math.round(edge(bin) + 0.5), Math.round(edge(bin + 1) - 0.5)]
      : [edge(bin), edge(bin + 1)];
    const inBin = `${from === to ? short(from) : `${short(from)} to ${short(to)}`}: ${series.map((own) => grouped(own[bin] ?? 0)).join(", ")}`;
    this.#shown?.readout(this.#pointed ? inBin : outside > 0 ? `${counted(outside, "value")} outside the range` : null);
    this.#draw();
  }

  #draw() {
    const isLog = this.#shown?.params.has("log") ?? false;
    // On a logarithmic scale, 1 stands one step above 0.
    const height = (/** @type {number} */ number) => (isLog && number > 0 ? 1 + Math.log10(number) : number);
    const label = (/** @type {number} */ step) => short(isLog && step > 0 ? 10 ** (step - 1) : step);
    this.#canvases.forEach((canvas, pane) => {
      const counts = this.#counts[pane];
      if (!counts) return;
      const { low, high, bins, isWhole, series } = counts;
      const { pen, xOf, yOf, top, bottom } = axes(
        canvas,
        { range: [low, high], least: isWhole ? 1 : 0 },
        { range: [0, height(Math.max(1, ...series.flat()))], least: 1, label },
      );
      const [left, width] = [xOf(low), (xOf(high) - xOf(low)) / bins];
      if (this.#pointed?.pane === pane)
        Object.assign(pen, { fillStyle: canvas.colour("line") }).fillRect(
          left + this.#pointed.bin * width,
          top,
          width,
          bottom - top,
        );
      series.forEach((own, at) => {
        Object.assign(pen, {
          fillStyle: seriesColour(canvas, at, series.length),
          globalAlpha: series.length > 1 ? 0.55 : 1,
        });
        own.forEach((number, bin) => {
          const tall = Math.max(2, bottom - yOf(height(number)));
          if (number > 0)
            pen.fillRect(left + bin * width, bottom - tall, Math.max(1, width > 4 ? width - 1 : width), tall);
        });
      });
    });
  }
}
