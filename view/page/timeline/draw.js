// Draws the timeline, and finds what lies under the pointer.

import { ticks } from "../canvas.js";
import { visible } from "../dom.js";

/** @typedef {import("../canvas.js").Canvas} Canvas */
/** @typedef {{times: [number, number], selected: number | null, firstLane: number, top: number}} View */

export const LABEL_WIDTH = 150;
const AXIS_HEIGHT = 28;
const LANE_HEIGHT = 44;
const SLICE_HEIGHT = 24;
/** A slice is drawn at least this wide, and can be clicked from this far away. */
const MIN_WIDTH = 2;
const REACH = 4;

/** @param {Timeline} data */
export function heightOf(data) {
  return AXIS_HEIGHT + data.lanes.length * LANE_HEIGHT;
}

/** @param {number} lane Among those that are drawn. */
function middleOf(lane) {
  return AXIS_HEIGHT + (lane + 0.5) * LANE_HEIGHT;
}

/** @param {number} y */
export function laneAt(y) {
  return Math.floor((y - AXIS_HEIGHT) / LANE_HEIGHT);
}

/**
 * The nearest scroll position at which a lane shows below the axis.
 * @param {number} lane
 * @param {number} top
 * @param {number} height
 */
export function scrollFor(lane, top, height) {
  return Math.max(AXIS_HEIGHT + (lane + 1) * LANE_HEIGHT - height, Math.min(lane * LANE_HEIGHT, top));
}

/**
 * Gives the function from a time to its place.
 * @param {Canvas} canvas
 * @param {View} view
 */
function scale(canvas, { times: [from, to] }) {
  return (/** @type {number} */ time) => LABEL_WIDTH + ((time - from) / (to - from)) * (canvas.width - LABEL_WIDTH);
}

/**
 * @param {Canvas} canvas
 * @param {Timeline} data
 * @param {View} view
 * @param {number} x
 * @param {number} y
 */
export function sliceAt(canvas, data, view, x, y) {
  const [xOf, lane] = [scale(canvas, view), y < view.top + AXIS_HEIGHT ? undefined : data.lanes[laneAt(y)]];
  const distance = (/** @type {Slice} */ slice) => Math.max(0, xOf(slice.start) - x, x - xOf(slice.end));
  const near = x < LABEL_WIDTH ? [] : lane?.slices.filter((slice) => distance(slice) <= REACH);
  return near?.sort((a, b) => distance(a) - distance(b))[0] ?? null;
}

/**
 * @param {Canvas} canvas
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 */
function drawAxis(canvas, pen, view, height = AXIS_HEIGHT) {
  const [times, xOf] = [
    ticks(Math.max(0, view.times[0]), view.times[1], (canvas.width - LABEL_WIDTH) / 110, 1),
    scale(canvas, view),
  ];
  const step = (times[1] ?? Infinity) - (times[0] ?? 0);
  const [unit, name] = (times.at(-1) ?? 0) >= 1e6 ? [1e6, "s"] : [1e3, "ms"];
  const digits = Math.max(0, Math.ceil(-Math.log10(step / unit) - 1e-9));
  for (const time of times) {
    pen.fillStyle = canvas.colour("line");
    pen.fillRect(Math.round(xOf(time)), view.top + 8, 1, height - 8);
    pen.fillStyle = canvas.colour("faint");
    pen.fillText(`${(time / unit).toFixed(digits)} ${name}`, xOf(time) + 5, view.top + 15);
  }
}

/**
 * @param {Canvas} canvas
 * @param {CanvasRenderingContext2D} pen
 * @param {Timeline} data
 * @param {View} view
 */
function drawSlices(canvas, pen, data, view) {
  const xOf = scale(canvas, view);
  const [bad, launch, command, host, text] = ["slice-bad", "launch", "command", "host", "text"].map((name) =>
    canvas.colour(name),
  );
  data.lanes.forEach(({ slices, is_queue: isQueue }, lane) => {
    for (const slice of slices) {
      const [left, top] = [Math.max(LABEL_WIDTH - 9, xOf(slice.start)), middleOf(lane) - SLICE_HEIGHT / 2];
      const width = Math.max(MIN_WIDTH, Math.min(canvas.width + 9, xOf(slice.end)) - left - 0.5);
      pen.fillStyle = (slice.has_error ? bad : !isQueue ? host : slice.is_launch ? launch : command) ?? "";
      const isEstimate = data.has_device_times && isQueue && slice.device_nanoseconds === null;
      if (isEstimate) {
        [pen.strokeStyle, pen.lineWidth] = [pen.fillStyle, 2];
        pen.strokeRect(left, top + 1, width, SLICE_HEIGHT - 2);
      } else pen.fillRect(left, top, width, SLICE_HEIGHT);
      pen.fillStyle = pen.strokeStyle = text ?? "";
      pen.lineWidth = 2;
      if (slice.call === view.selected && slice.count === 1) pen.strokeRect(left, top - 1, width, SLICE_HEIGHT + 2);
      const [name, start] = [
        visible(slice.name).replace(/^cl(Enqueue)?(?=[A-Z])/, ""),
        Math.max(LABEL_WIDTH, left) + 5,
      ];
      const fitting = Math.floor((left + width - start - 3) / pen.measureText("m").width);
      if (fitting >= Math.min(4, name.length))
        pen.fillText(name.length > fitting ? `${name.slice(0, fitting - 1)}…` : name, start, middleOf(lane) + 0.5);
    }
  });
}

/**
 * An arrow leads from the end of a command to what waited for it. Those of the selected call stand out.
 * @param {Canvas} canvas
 * @param {CanvasRenderingContext2D} pen
 * @param {Timeline} data
 * @param {View} view
 */
function drawWaits(canvas, pen, data, view) {
  const xOf = scale(canvas, view);
  pen.strokeStyle = pen.fillStyle = canvas.colour("wait");
  for (const { from, to } of data.waits) {
    const isSelected = from.call === view.selected || to.call === view.selected;
    // Within a lane, an arrow runs below the slices.
    const [leaving, arriving] = from.lane === to.lane ? [1, 1] : from.lane < to.lane ? [1, -1] : [-1, 1];
    const [x0, y0] = [xOf(from.time), middleOf(from.lane - view.firstLane) + (leaving * SLICE_HEIGHT) / 2];
    const [x1, y1] = [xOf(to.time), middleOf(to.lane - view.firstLane) + (arriving * SLICE_HEIGHT) / 2];
    [pen.globalAlpha, pen.lineWidth] = isSelected ? [1, 2] : [0.6, 1];
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.bezierCurveTo(x0, y0 + leaving * 12, x1, y1 + arriving * 14, x1, y1 + arriving * 4);
    pen.stroke();
    pen.fill(new Path2D(`M${x1} ${y1}l-3.5 ${arriving * 6}h7z`));
  }
  pen.globalAlpha = 1;
}

/**
 * @param {Canvas} canvas
 * @param {Timeline} data
 * @param {View} view
 */
export function draw(canvas, data, view) {
  const pen = canvas.begin();
  if (data.lanes.length === 0) return;
  drawAxis(canvas, pen, view, canvas.height);
  drawSlices(canvas, pen, data, view);
  drawWaits(canvas, pen, data, view);
  pen.fillStyle = canvas.colour("panel");
  pen.fillRect(0, 0, LABEL_WIDTH, canvas.height);
  data.lanes.forEach(({ track }, lane) => {
    if (track === data.lanes[lane - 1]?.track) return;
    pen.fillStyle = canvas.colour("line");
    pen.fillRect(0, AXIS_HEIGHT + lane * LANE_HEIGHT, canvas.width, 1);
    pen.fillStyle = canvas.colour("text");
    pen.fillText(track, 14, middleOf(lane), LABEL_WIDTH - 20);
  });
  // The axis stays in view while the lanes scroll.
  pen.fillStyle = canvas.colour("panel");
  pen.fillRect(0, view.top, canvas.width, AXIS_HEIGHT);
  drawAxis(canvas, pen, view);
}
