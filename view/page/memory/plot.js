// Values by their index. Where many share a pixel, it spans the least to the greatest.

import { numberIn, record } from "../address.js";
import { Canvas, zoomed } from "../canvas.js";
import { latestOnly, sleep } from "../server.js";
import { axes, seriesColour, shareAt, widthOf } from "./chart.js";
import { DIFFERS, STILL_NEW, mostTelling } from "./marks.js";

/** @typedef {import("./shown.js").Shown} Shown */

/** The fewest elements that fill the width. */
const NARROWEST = 8;

export class PlotView {
  /** @type {Shown | null} */
  #shown = null;
  /** The elements in view. @type {[number, number]} */
  #window = [0, 1];
  /** @type {{plot: Plot, range: [number, number]}[]} */
  #fetched = [];
  #panes;
  #canvases;
  #nextFetch;
  #nextHover;

  /**
   * @param {Pane[]} panes
   * @param {AbortSignal} signal
   */
  constructor(panes, signal) {
    this.#panes = panes;
    this.#nextFetch = latestOnly(signal);
    this.#nextHover = latestOnly(signal);
    const moving = (/** @type {number} */ by) => () => {
      const shown = this.#shown;
      shown?.select({
        element: shown.selected ? shown.selected.element + by : Math.floor(this.#window[0]),
        channel: shown.channels[0] ?? 0,
      });
    };
    this.#canvases = panes.map(() => {
      const elementAt = (/** @type {number} */ x) => {
        const [share, [from, to]] = [shareAt(canvas, x), this.#window];
        return share >= 0 && share < 1 ? Math.floor(from + share * (to - from)) : null;
      };
      /** @type {Canvas} */
      const canvas = new Canvas(
        "Plot",
        {
          resized: () => {
            this.#move(this.#window, 1, 0);
          },
          click: (x) => {
            const element = elementAt(x);
            if (element !== null) this.#shown?.inspect({ element, channel: this.#shown.channels[0] ?? 0 });
          },
          hover: (place) =>
            void this.#shown?.tellOf(
              (place && elementAt(place[0])) ?? this.#shown.selected?.element ?? null,
              this.#nextHover(),
            ),
          drag: (x) => {
            const [from, to] = this.#window;
            const shift = (-x / widthOf(canvas)) * (to - from);
            this.#move([from + shift, to + shift], 1, 0);
          },
          zoom: (factor, x) => {
            this.#move(this.#window, factor, shareAt(canvas, x));
          },
          keys: {
            ArrowLeft: moving(-1),
            ArrowRight: moving(1),
            0: () => {
              this.#move([0, this.#shown?.array.count ?? 1], 1, 0);
            },
            Enter: () => {
              if (this.#shown?.selected) this.#shown.inspect(this.#shown.selected);
            },
          },
        },
        signal,
      );
      return canvas;
    });
    this.elements = this.#canvases.map((canvas) => canvas.box);
  }

  /** @param {Shown} shown */
  async show(shown) {
    const [from, to, selected] = [
      numberIn(shown.params, "from") ?? 0,
      numberIn(shown.params, "to") ?? shown.array.count,
      shown.selected?.element,
    ];
    const shift =
      this.#shown && selected !== undefined && (selected < from || selected >= to) ? selected - (from + to) / 2 : 0;
    this.#shown = shown;
    this.#window = zoomed([from + shift, to + shift], 1, 0, { limits: [0, shown.array.count], narrowest: NARROWEST });
    await Promise.all([this.#fetch(this.#nextFetch()), shown.tellOf(selected ?? null, this.#nextHover())]);
  }

  /**
   * @param {[number, number]} window
   * @param {number} factor
   * @param {number} share
   */
  #move(window, factor, share) {
    const count = this.#shown?.array.count ?? 1;
    const [from, to] = (this.#window = zoomed(window, factor, share, { limits: [0, count], narrowest: NARROWEST }));
    this.#draw();
    const signal = this.#nextFetch();
    void sleep(50, signal).then(() => {
      record(to - from < count ? { from: Math.floor(from), to: Math.ceil(to) } : { from: null, to: null });
      return this.#fetch(signal);
    });
  }

  /** @param {AbortSignal} signal */
  async #fetch(signal) {
    const [shown, [from, to], [canvas]] = [this.#shown, this.#window, this.#canvases];
    if (!shown || !canvas) return;
    this.elements.forEach((box) => {
      box.ariaBusy = "true";
    });
    const fetched = await Promise.all(
      this.#panes.map(async (pane) => ({
        plot: await shown.answers.get(
          "memory/plot",
          { ...shown.of(pane), from: Math.floor(from), to: Math.ceil(to), points: Math.round(widthOf(canvas)) },
          signal,
        ),
        range: pane === "difference" ? await shown.rangeOfDifferences() : await shown.range(false),
      })),
    );
    signal.throwIfAborted();
    this.#fetched = fetched;
    this.elements.forEach((box) => {
      box.ariaBusy = null;
    });
    this.#draw();
  }

  #draw() {
    this.#canvases.forEach((canvas, at) => {
      const { plot, range } = this.#fetched[at] ?? {};
      if (!plot || !range) return;
      // Each element stands at its index, with half a step on either side.
      const [from, to] = this.#window;
      const { pen, xOf, yOf, top, bottom } = axes(
        canvas,
        { range: [from - 0.5, to - 0.5], least: 1 },
        { range, least: 0 },
      );
      const placeOf = (/** @type {number} */ point) => xOf(plot.from + point * plot.step + (plot.step - 1) / 2);
      const width = Math.max(2, placeOf(1) - placeOf(0));
      plot.series.forEach((points, series) => {
        pen.strokeStyle = pen.fillStyle = seriesColour(canvas, series, plot.series.length);
        pen.globalAlpha = plot.series.length > 1 ? 0.7 : 1;
        const line = new Path2D();
        points.forEach((ends, point) => {
          if (!ends) return;
          if (!points[point - 1]) line.moveTo(placeOf(point), yOf(ends[0]));
          for (const end of ends) line.lineTo(placeOf(point), yOf(end));
          if (width > 8 || !(points[point - 1] ?? points[point + 1]))
            pen.fillRect(placeOf(point) - 1.5, yOf(ends[0]) - 1.5, 3, 3);
        });
        pen.stroke(line);
      });
      pen.globalAlpha = 1;
      plot.marks.forEach((bits, point) => {
        const mark = mostTelling(bits & ~(DIFFERS | STILL_NEW));
        if (mark)
          Object.assign(pen, { fillStyle: canvas.colour(mark.name) }).fillRect(
            placeOf(point) - width / 2,
            top - 12,
            width,
            7,
          );
      });
      const selected = this.#shown?.selected;
      if (selected)
        Object.assign(pen, { fillStyle: canvas.colour("text") }).fillRect(
          xOf(selected.element) - 0.5,
          top,
          1,
          bottom - top,
        );
    });
  }
}
