// Values as a picture. The server draws only the part that is in view, at the scale at which it is seen.

import { numberIn, record } from "../address.js";
import { Canvas } from "../canvas.js";
import { get, latestOnly, sleep } from "../server.js";
import { drawPicture, fetchBitmap } from "./bitmap.js";
import { PANES } from "./shown.js";

/** @typedef {import("./shown.js").Shown} Shown */
/** @typedef {import("./bitmap.js").Camera} Camera */

/** In pixels for each element. From the first on, each shows its values. */
const ZOOM_FOR_VALUES = 44;
const MAX_ZOOM = 128;
/** Values are fetched for whole elements, so not where those are large structs. */
const MAX_CHANNELS = 8;

export class PictureView {
  /** @type {Shown | null} */
  #shown = null;
  /** Null while the whole picture is fitted in. @type {Camera | null} */
  #chosen = null;
  /** For each pane, the old bitmap and the one that is arriving. @type {import("./bitmap.js").Bitmap[][]} */
  #bitmaps;
  /** @type {import("./bitmap.js").Numbers | null} */
  #numbers = null;
  #selection = "";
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
    this.#bitmaps = panes.map(() => []);
    this.#nextFetch = latestOnly(signal);
    this.#nextHover = latestOnly(signal);
    const moving = (/** @type {number} */ x, /** @type {number} */ y) => () => {
      this.#moveSelection(x, y);
    };
    this.#canvases = panes.map(
      () =>
        new Canvas(
          "Picture",
          {
            resized: () => {
              this.#move(this.#chosen, false);
            },
            click: (x, y) => {
              const element = this.#elementAt(x, y);
              if (element !== null) this.#shown?.inspect({ element, channel: this.#shown.channels[0] ?? 0 });
            },
            hover: (place) => void this.#hover(place && this.#elementAt(...place)),
            drag: (x, y) => {
              this.#move({
                ...this.#camera,
                x: this.#camera.x - x / this.#camera.zoom,
                y: this.#camera.y - y / this.#camera.zoom,
              });
            },
            zoom: (factor, x, y) => {
              this.#zoom(factor, x, y);
            },
            keys: {
              ArrowLeft: moving(-1, 0),
              ArrowRight: moving(1, 0),
              ArrowUp: moving(0, -1),
              ArrowDown: moving(0, 1),
              PageUp: moving(0, -32),
              PageDown: moving(0, 32),
              0: () => {
                this.#move(null);
              },
              Enter: () => {
                if (this.#shown?.selected) this.#shown.inspect(this.#shown.selected);
              },
            },
          },
          signal,
        ),
    );
    this.elements = this.#canvases.map((canvas) => canvas.box);
  }

  get #size() {
    return { width: this.#canvases[0]?.width ?? 1, height: this.#canvases[0]?.height ?? 1 };
  }

  /** @returns {Camera} */
  get #fitted() {
    const { width = 1, height = 1 } = this.#shown?.array ?? {};
    const zoom = Math.min(
      MAX_ZOOM,
      Math.max(1, this.#size.width - 16) / width,
      Math.max(1, this.#size.height - 16) / height,
    );
    return { x: width / 2, y: height / 2, zoom };
  }

  get #camera() {
    return this.#inside(this.#chosen ?? this.#fitted);
  }

  /** @param {Shown} shown */
  async show(shown) {
    const old = this.#shown?.array;
    if (old?.object !== shown.array.object || old.width !== shown.array.width)
      this.#bitmaps = this.#panes.map(() => []);
    this.#shown = shown;
    this.#numbers = null;
    const [x = null, y = null, zoom = null] = ["x", "y", "zoom"].map((name) => numberIn(shown.params, name));
    this.#chosen = x !== null && y !== null && zoom !== null ? { x, y, zoom } : null;
    const [selected, isNew] = [
      this.#selected,
      this.#selection !== (this.#selection = String(shown.params.get("offset"))),
    ];
    const isOutside = (/** @type {number[]} */ [column = 0, row = 0], /** @type {Camera} */ camera) =>
      Math.abs(column + 0.5 - camera.x) * camera.zoom > this.#size.width / 2 ||
      Math.abs(row + 0.5 - camera.y) * camera.zoom > this.#size.height / 2;
    if (selected && isNew && old && this.#chosen && isOutside(selected, this.#chosen))
      this.#look({ ...this.#chosen, x: selected[0] + 0.5, y: selected[1] + 0.5 });
    this.#draw();
    await Promise.all([this.#fetch(this.#nextFetch()), this.#hover(null)]);
  }

  /** The selected element's column and row, if it is in this slice. @returns {[number, number] | null} */
  get #selected() {
    const shown = this.#shown;
    if (!shown?.selected) return null;
    const row = Math.floor(shown.selected.element / shown.array.width) - shown.slice * shown.array.height;
    return row >= 0 && row < shown.array.height ? [shown.selected.element % shown.array.width, row] : null;
  }

  /**
   * @param {number} column
   * @param {number} row
   */
  #element(column, row) {
    const { width = 0, height = 0, count = 0 } = this.#shown?.array ?? {};
    const element = ((this.#shown?.slice ?? 0) * height + row) * width + column;
    return column >= 0 && column < width && row >= 0 && row < height && element < count ? element : null;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  #elementAt(x, y) {
    const camera = this.#camera;
    return this.#element(
      Math.floor(camera.x + (x - this.#size.width / 2) / camera.zoom),
      Math.floor(camera.y + (y - this.#size.height / 2) / camera.zoom),
    );
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  #moveSelection(right, down) {
    const selected = this.#selected;
    const element = selected
      ? this.#element(selected[0] + right, selected[1] + down)
      : this.#elementAt(this.#size.width / 2, this.#size.height / 2);
    if (element !== null)
      this.#shown?.select({ element, channel: this.#shown.selected?.channel ?? this.#shown.channels[0] ?? 0 });
  }

  /**
   * The keys zoom about the middle, which then means the selected element.
   * @param {number} factor
   * @param {number} x
   * @param {number} y
   */
  #zoom(factor, x, y) {
    const [camera, selected, right, down] = [
      this.#camera,
      this.#selected,
      x - this.#size.width / 2,
      y - this.#size.height / 2,
    ];
    const zoom = Math.min(MAX_ZOOM, camera.zoom * factor);
    const kept = { x: camera.x + right / camera.zoom - right / zoom, y: camera.y + down / camera.zoom - down / zoom };
    const middle = selected && right === 0 && down === 0 ? { x: selected[0] + 0.5, y: selected[1] + 0.5 } : kept;
    this.#move(zoom <= this.#fitted.zoom ? null : { ...middle, zoom });
  }

  /**
   * The same with its middle on the picture, and no further out than shows all of it.
   * @param {Camera} camera
   */
  #inside({ x, y, zoom }) {
    const { width = 0, height = 0 } = this.#shown?.array ?? {};
    return {
      x: Math.max(0, Math.min(width, x)),
      y: Math.max(0, Math.min(height, y)),
      zoom: Math.max(this.#fitted.zoom, Math.min(MAX_ZOOM, zoom)),
    };
  }

  /** @param {Camera | null} camera */
  #look(camera) {
    this.#chosen = camera;
    const { x, y, zoom } = this.#chosen ?? {};
    record({ x: x?.toFixed(2), y: y?.toFixed(2), zoom: zoom?.toPrecision(4) });
  }

  /** @param {Camera | null} camera */
  #move(camera, isNoted = true) {
    this.#chosen = camera;
    this.#draw();
    const signal = this.#nextFetch();
    void sleep(50, signal).then(() => {
      if (isNoted) this.#look(camera);
      return this.#fetch(signal);
    });
  }

  /** @param {AbortSignal} signal */
  async #fetch(signal) {
    const shown = this.#shown;
    if (!shown) return;
    this.elements.forEach((box) => {
      box.ariaBusy = "true";
    });
    const levels = await shown.levels();
    signal.throwIfAborted();
    const [{ x, y, zoom }, { width, height }] = [this.#camera, this.#size];
    const [left, top] = [Math.max(0, Math.floor(x - width / 2 / zoom)), Math.max(0, Math.floor(y - height / 2 / zoom))];
    const [right, bottom] = [
      Math.min(shown.array.width, Math.ceil(x + width / 2 / zoom)),
      Math.min(shown.array.height, Math.ceil(y + height / 2 / zoom)),
    ];
    // A bitmap is never scaled down here, which would drop single wrong values.
    const area = {
      x: left,
      y: top,
      width: right - left,
      height: bottom - top,
      step: Math.ceil(1 / (zoom * devicePixelRatio)),
    };
    await Promise.all([
      this.#fetchNumbers(shown, area, signal),
      ...this.#panes.map(async (pane, at) => {
        const old = this.#bitmaps[at]?.slice(0, 1) ?? [];
        for await (const bitmap of fetchBitmap(
          shown.answers,
          { ...shown.of(pane), ...levels, slice: shown.slice },
          area,
          signal,
        )) {
          this.#bitmaps[at] = bitmap.height < area.height ? [...old, bitmap] : [bitmap];
          this.#draw();
        }
      }),
    ]);
    this.elements.forEach((box) => {
      box.ariaBusy = null;
    });
  }

  /**
   * @param {Shown} shown
   * @param {import("./bitmap.js").Area} area
   * @param {AbortSignal} signal
   */
  async #fetchNumbers({ array, query, slice, channels }, { x, y, width, height }, signal) {
    const each = array.channels.length;
    if (this.#camera.zoom < ZOOM_FOR_VALUES || each > MAX_CHANNELS) return;
    const wanted = {
      ...query,
      across: array.width,
      row: slice * array.height + y,
      rows: height,
      column: x * each,
      columns: width * each,
    };
    this.#numbers = { x, y, each, channels, cells: await get("memory/cells", wanted, signal) };
    this.#draw();
  }

  #draw() {
    const shown = this.#shown;
    const numbers = this.#camera.zoom >= ZOOM_FOR_VALUES ? this.#numbers : null;
    this.#canvases.forEach((canvas, at) => {
      const side = PANES.indexOf(this.#panes[at] ?? "right");
      if (shown)
        drawPicture(canvas, this.#camera, {
          shown,
          bitmaps: this.#bitmaps[at] ?? [],
          selected: this.#selected,
          numbers,
          side,
        });
    });
  }

  /** @param {number | null} hovered */
  async #hover(hovered) {
    const [shown, signal] = [this.#shown, this.#nextHover()];
    await shown?.tellOf(hovered ?? shown.selected?.element ?? null, signal);
  }
}
