// Fetches a part of a picture, and draws it with its stripes, numbers and selection.

import { contextOf } from "../canvas.js";
import { h } from "../dom.js";
import { short } from "../format.js";

/** @typedef {{x: number, y: number, zoom: number}} Camera The element in the middle, and the pixels for each element. */
/** @typedef {{x: number, y: number, width: number, height: number, step: number}} Area In elements; `step` share a pixel. */
/** @typedef {Area & {pixels: HTMLCanvasElement}} Bitmap */
/** @typedef {{x: number, y: number, each: number, channels: number[], cells: Cell[][]}} Numbers */

/** About how many elements, and at most how many pixels, one request is for. So a large picture appears band by band. */
const BAND_ELEMENTS = 16e6;
const BAND_PIXELS = 2e6;

/**
 * Yields the bitmap again each time that it has more rows.
 * @param {import("./answers.js").Answers} answers
 * @param {Query} query
 * @param {Area} area
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Bitmap>}
 */
export async function* fetchBitmap(answers, query, area, signal) {
  const { x, y, step } = area;
  const [columns, allRows] = [Math.ceil(area.width / step), Math.ceil(area.height / step)];
  const pixels = h("canvas", { width: columns, height: allRows });
  const band = Math.ceil(Math.min(BAND_ELEMENTS / (area.width * step), BAND_PIXELS / columns));
  for (let done = 0; done < allRows; done += band) {
    const rows = Math.min(band, allRows - done);
    const bytes = await answers.pixels({ ...query, x, y: y + done * step, columns, rows, step }, signal);
    contextOf(pixels).putImageData(new ImageData(bytes, columns), 0, done);
    yield { ...area, height: Math.min(area.height, (done + rows) * step), pixels };
  }
}

/**
 * What shows through where nothing has been written. It is the same in both themes, as the picture is.
 * @param {CanvasRenderingContext2D} pen
 */
function stripes(pen) {
  const tile = h("canvas", { width: 8, height: 8 });
  const own = Object.assign(contextOf(tile), { fillStyle: "#3a3350", strokeStyle: "#a48ee8", lineWidth: 2 });
  own.fillRect(0, 0, 8, 8);
  own.stroke(new Path2D("M-2 2l4-4M0 8l8-8M6 10l4-4"));
  return pen.createPattern(tile, "repeat") ?? "#a48ee8";
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number} zoom
 * @param {Numbers} numbers
 * @param {number} side
 */
function drawNumbers(pen, zoom, { x, y, each, channels, cells }, side) {
  Object.assign(pen, { textAlign: "center", fillStyle: "#fff", strokeStyle: "#000a", lineWidth: 3, lineJoin: "round" });
  const letters = Math.floor(zoom / 7);
  cells.forEach((row, down) => {
    for (let column = 0; column * each < row.length; column++) {
      channels.forEach((channel, line) => {
        const whole = row[column * each + channel]?.[0][side] ?? "?";
        const text =
          whole.length > letters && Number.isFinite(Number(whole))
            ? short(Number(whole), Math.max(2, letters - 4))
            : whole;
        const place = /** @type {const} */ ([
          (x + column + 0.5) * zoom,
          (y + down + 0.5) * zoom + (line - (channels.length - 1) / 2) * 13,
          zoom - 4,
        ]);
        pen.strokeText(text, ...place);
        pen.fillText(text, ...place);
      });
    }
  });
}

/**
 * A frame that shows on any colour, and is large enough to find.
 * @param {CanvasRenderingContext2D} pen
 * @param {number} zoom
 * @param {[number, number]} place
 */
function drawSelection(pen, zoom, [column, row]) {
  const side = Math.max(18, zoom + 2);
  for (const [strokeStyle, lineWidth] of [
    ["#000", 3.5],
    ["#ffe14d", 1.5],
  ]) {
    Object.assign(pen, { strokeStyle, lineWidth }).strokeRect(
      (column + 0.5) * zoom - side / 2,
      (row + 0.5) * zoom - side / 2,
      side,
      side,
    );
  }
}

/**
 * @param {import("../canvas.js").Canvas} canvas
 * @param {Camera} camera
 * @param {{shown: import("./shown.js").Shown, bitmaps: Bitmap[], selected: [number, number] | null, numbers: Numbers | null, side: number}} picture
 */
export function drawPicture(canvas, camera, { shown: { array, slice }, bitmaps, selected, numbers, side }) {
  const [pen, { zoom }] = [canvas.begin(), camera];
  // A canvas has single precision, so places are counted from the middle of the view, not from the picture's corner.
  const origin = { x: Math.floor(camera.x), y: Math.floor(camera.y) };
  pen.translate(
    Math.round(canvas.width / 2 - (camera.x - origin.x) * zoom),
    Math.round(canvas.height / 2 - (camera.y - origin.y) * zoom),
  );
  pen.imageSmoothingEnabled = false;
  pen.fillStyle = stripes(pen);
  const elements = Math.min(array.width * array.height, array.count - slice * array.width * array.height);
  const lastRow = Math.floor(elements / array.width);
  for (const { x, y, width, height, step, pixels } of bitmaps) {
    const [left, top, across] = [
      Math.round((x - origin.x) * zoom),
      Math.round((y - origin.y) * zoom),
      Math.max(1, Math.round(width * zoom)),
    ];
    const [rows, down] = [Math.ceil(height / step), Math.max(1, Math.round(height * zoom))];
    pen.fillRect(left, top, across, down);
    pen.drawImage(pixels, 0, 0, pixels.width, rows, left, top, across, down);
    // The last row may be short.
    if (lastRow < y + height && zoom >= 1)
      pen.clearRect(
        Math.max(left, ((elements % array.width) - origin.x) * zoom),
        (lastRow - origin.y) * zoom,
        across + 1,
        zoom + 1,
      );
  }
  pen.strokeStyle = canvas.colour("edge");
  const [left, top] = [Math.max(-1e4, -origin.x * zoom), Math.max(-1e4, -origin.y * zoom)];
  const [right, bottom] = [
    Math.min(1e4, (array.width - origin.x) * zoom),
    Math.min(1e4, (array.height - origin.y) * zoom),
  ];
  pen.strokeRect(
    Math.round(left) - 0.5,
    Math.round(top) - 0.5,
    Math.round(right - left) + 1,
    Math.round(bottom - top) + 1,
  );
  if (numbers) drawNumbers(pen, zoom, { ...numbers, x: numbers.x - origin.x, y: numbers.y - origin.y }, side);
  if (selected) drawSelection(pen, zoom, [selected[0] - origin.x, selected[1] - origin.y]);
}
