// The axes that a plot and a histogram share.

import { ticks } from "../canvas.js";
import { short } from "../format.js";

/** @typedef {import("../canvas.js").Canvas} Canvas */

const MARGIN = { left: 64, right: 18, top: 18, bottom: 26 };

/**
 * How far across the chart a place is, from 0 to 1.
 * @param {Canvas} canvas
 * @param {number} x
 */
export function shareAt(canvas, x) {
  return (x - MARGIN.left) / widthOf(canvas);
}

/** @param {Canvas} canvas */
export function widthOf(canvas) {
  return Math.max(1, canvas.width - MARGIN.left - MARGIN.right);
}

/**
 * The colour of one of some series.
 * @param {Canvas} canvas
 * @param {number} series
 * @param {number} count
 */
export function seriesColour(canvas, series, count) {
  return canvas.colour(count === 1 ? "accent" : (["red", "green", "blue"][series] ?? "faint"));
}

/**
 * Draws the axes, and gives a pen that stays inside them, with the functions from values to places.
 * @param {Canvas} canvas
 * @param {{range: [number, number], least: number}} across `least` is the least distance between ticks.
 * @param {{range: [number, number], least: number, label?: (value: number) => string}} up
 */
export function axes(canvas, across, up) {
  const [pen, width, height] = [canvas.begin(), widthOf(canvas), canvas.height - MARGIN.top - MARGIN.bottom];
  const share = (/** @type {number} */ value, /** @type {[number, number]} */ [low, high]) =>
    (value / 2 - low / 2) / (high / 2 - low / 2);
  const xOf = (/** @type {number} */ value) => MARGIN.left + share(value, across.range) * width;
  const yOf = (/** @type {number} */ value) =>
    MARGIN.top + (1 - Math.max(-1, Math.min(2, share(value, up.range)))) * height;
  const [line, faint] = [canvas.colour("line"), canvas.colour("faint")];
  for (const value of ticks(...up.range, height / 45, up.least)) {
    Object.assign(pen, { fillStyle: line }).fillRect(MARGIN.left, Math.round(yOf(value)), width, 1);
    Object.assign(pen, { fillStyle: faint, textAlign: "right" }).fillText(
      up.label?.(value) ?? short(value),
      MARGIN.left - 8,
      yOf(value),
      MARGIN.left - 10,
    );
  }
  for (const value of ticks(...across.range, width / 90, across.least)) {
    Object.assign(pen, { fillStyle: line }).fillRect(Math.round(xOf(value)), MARGIN.top + height, 1, 5);
    Object.assign(pen, { fillStyle: faint, textAlign: "center" }).fillText(
      short(value),
      xOf(value),
      MARGIN.top + height + 14,
    );
  }
  pen.rect(MARGIN.left, 0, width, MARGIN.top + height + 3);
  pen.clip();
  pen.beginPath();
  return { pen, xOf, yOf, top: MARGIN.top, bottom: MARGIN.top + height };
}
