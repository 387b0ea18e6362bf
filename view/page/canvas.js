// A canvas that fills its box, with what the timeline, pictures and charts share: colours, ticks, dragging and zooming.

import { h } from "./dom.js";

/** A pointer that moves less than this many pixels has clicked. */
const CLICK_DISTANCE = 4;
const ZOOM_STEP = 1.5;

/**
 * @typedef {object} Gestures Places are in pixels, from the canvas's corner.
 * @property {() => void} resized Its size or the theme has changed.
 * @property {(x: number, y: number) => void} [click]
 * @property {(place: [number, number] | null) => void} [hover]
 * @property {(x: number, y: number) => void} [drag] By this much.
 * @property {(factor: number, x: number, y: number) => void} [zoom]
 * @property {Record<string, () => void>} [keys]
 */

export class Canvas {
  /**
   * @param {string} label
   * @param {Gestures} gestures
   * @param {AbortSignal} signal
   */
  constructor(label, gestures, signal) {
    this.element = h("canvas", { tabindex: 0, role: "img", "aria-label": label });
    this.box = h("div", { class: "canvas" }, this.element);
    new ResizeObserver(() => {
      if (this.box.isConnected) gestures.resized();
    }).observe(this.box);
    addEventListener("themechange", gestures.resized, { signal });
    this.#followPointer(gestures);
    this.element.addEventListener(
      "wheel",
      (event) => {
        if (!gestures.zoom) return;
        event.preventDefault();
        const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
        if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) gestures.drag?.(-event.deltaX * scale, 0);
        else gestures.zoom(ZOOM_STEP ** ((-event.deltaY * scale) / 120), event.offsetX, event.offsetY);
      },
      { passive: false },
    );
    const zoom = (/** @type {number} */ factor) => () => gestures.zoom?.(factor, this.width / 2, this.height / 2);
    /** @type {Record<string, () => void>} */
    const keys = { "+": zoom(ZOOM_STEP), "=": zoom(ZOOM_STEP), "-": zoom(1 / ZOOM_STEP), ...gestures.keys };
    this.element.addEventListener("keydown", (event) => {
      const act = event.ctrlKey || event.metaKey || event.altKey ? undefined : keys[event.key];
      if (!act) return;
      event.preventDefault();
      act();
    });
  }

  get width() {
    return this.box.clientWidth;
  }

  get height() {
    return this.box.clientHeight;
  }

  /** @param {Gestures} gestures */
  #followPointer(gestures) {
    /** @type {{x: number, y: number, isDrag: boolean} | null} */
    let press = null;
    this.element.addEventListener("pointerdown", ({ button, offsetX, offsetY, pointerId }) => {
      if (button !== 0) return;
      press = { x: offsetX, y: offsetY, isDrag: false };
      this.element.setPointerCapture(pointerId);
    });
    this.element.addEventListener("pointermove", ({ offsetX: x, offsetY: y }) => {
      if (!press) {
        gestures.hover?.([x, y]);
      } else if (press.isDrag || Math.hypot(x - press.x, y - press.y) >= CLICK_DISTANCE) {
        gestures.drag?.(x - press.x, y - press.y);
        press = { x, y, isDrag: true };
      }
    });
    this.element.addEventListener("pointerup", ({ offsetX, offsetY }) => {
      if (press && !press.isDrag) gestures.click?.(offsetX, offsetY);
      press = null;
    });
    this.element.addEventListener("pointercancel", () => {
      press = null;
    });
    this.element.addEventListener("pointerleave", () => gestures.hover?.(null));
  }

  /** Clears it, and gives a context that draws in the page's pixels. */
  begin() {
    this.element.width = Math.round(this.width * devicePixelRatio);
    this.element.height = Math.round(this.height * devicePixelRatio);
    const pen = contextOf(this.element);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(this.element).fontFamily}`;
    pen.textBaseline = "middle";
    return pen;
  }

  /**
   * The colour that a style sheet's variable has in this theme.
   * @param {string} name
   */
  colour(name) {
    this.element.style.color = `var(--${name})`;
    return getComputedStyle(this.element).color;
  }
}

/** @param {HTMLCanvasElement} canvas */
export function contextOf(canvas) {
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("This browser cannot draw on a canvas.");
  return pen;
}

/**
 * Round numbers from `low` to `high`, no more than about `most` of them, and no closer than `least`.
 * @param {number} low
 * @param {number} high
 * @param {number} most
 */
export function ticks(low, high, most, least = 0) {
  const rough = Math.max(least, high / Math.max(1, most) - low / Math.max(1, most));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count > 0 && count < 1000 ? count : 0 }, (_, at) => (first + at) * step);
}

/**
 * A range, made `factor` times narrower about a point, and kept within limits.
 * @param {[number, number]} range
 * @param {number} factor
 * @param {number} share How far along the range the point is, from 0 to 1.
 * @param {{limits: [number, number], narrowest: number}} bounds
 * @returns {[number, number]}
 */
export function zoomed([from, to], factor, share, { limits: [start, end], narrowest }) {
  const span = Math.min(end - start, Math.max(narrowest, (to - from) / factor));
  const first = Math.max(start, Math.min(end - span, from + (to - from - span) * share));
  return [first, first + span];
}
