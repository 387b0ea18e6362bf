// The controls that say how memory is shown, and that save it.

import { go } from "../address.js";
import { focus, h } from "../dom.js";
import { short } from "../format.js";
import { download, get, url } from "../server.js";
import { button, field, input, segments, select } from "../widgets.js";
import { histogramControl } from "./histogram.js";
import { PANES } from "./shown.js";

/** @typedef {import("./shown.js").Shown} Shown */

const VIEWS = /** @type {const} */ (["table", "picture", "plot", "histogram"]);
const SCALARS = ["uchar", "char", "ushort", "short", "uint", "int", "ulong", "long", "half", "float", "double"];
/** The most channels that get a button each, and that are listed. */
const MAX_BUTTONS = 4;
const MAX_LISTED = 1000;

/** A picture that is longer than this for its breadth would open as a line. */
const MAX_ASPECT = 100;

/** What says where a view is looking, and means nothing in another shape. */
const LOOKING = { x: null, y: null, zoom: null, from: null, to: null, slice: null };

/** @param {Shown} shown */
export function viewOf({ params, array }) {
  const isStrip = Math.max(array.width / array.height, array.height / array.width) > MAX_ASPECT;
  return VIEWS.find((view) => view === params.get("view")) ?? (array.has_shape && !isStrip ? "picture" : "table");
}

/**
 * A field for a number that is a parameter.
 * @param {Shown} shown
 * @param {string} name
 * @param {string | number} placeholder What holds while it is empty.
 * @param {{least?: number, alsoChanges?: Query}} rules With `least`, it takes only whole numbers.
 */
function numberField({ params }, name, placeholder, { least, alsoChanges } = {}) {
  return input(
    name,
    params.get(name),
    (text) => {
      const number = Number(text);
      const isFit = least === undefined ? Number.isFinite(number) : Number.isSafeInteger(number) && number >= least;
      if (text !== null && !isFit)
        throw new Error(`“${text}” is not ${least === undefined ? "a number" : `a whole number of ${least} or more`}.`);
      go({ ...alsoChanges, [name]: text && number });
    },
    { placeholder, class: least === undefined ? "real" : "whole", "aria-label": name },
  );
}

/** @param {Shown} shown */
function typeControls(shown) {
  const { array, params } = shown;
  const chosen = params.get("type") ?? "";
  const names = [
    ...new Set([...SCALARS.flatMap((scalar) => ["", 2, 3, 4, 8, 16].map((lanes) => `${scalar}${lanes}`)), chosen]),
  ].filter(Boolean);
  /** @type {[string, string][]} */
  const types = [
    ["", chosen ? "Its own" : array.type],
    ...names.map((name) => /** @type {[string, string]} */ ([name, name])),
  ];
  const retyped = { ...LOOKING, channel: null, low: null, high: null };
  return [
    field(
      "Type",
      select("type", types, chosen, (type) => {
        go({ ...retyped, type: type || null });
      }),
      "×",
      Object.assign(numberField(shown, "repeats", array.repeats, { least: 1, alsoChanges: retyped }), {
        title: "How many values make a pixel or an element",
        className: "digit",
      }),
    ),
    ["table", "picture"].includes(viewOf(shown)) && [
      field(
        "Width",
        numberField(shown, "width", shown.hasRows || viewOf(shown) === "picture" ? array.width : "", {
          least: 1,
          alsoChanges: LOOKING,
        }),
      ),
      viewOf(shown) === "picture" &&
        field("Height", numberField(shown, "height", array.height, { least: 1, alsoChanges: LOOKING })),
    ],
    array.depth > 1 &&
      viewOf(shown) === "picture" &&
      field(
        "Slice",
        input(
          "slice",
          String(shown.slice),
          (slice) => {
            go({ slice });
          },
          { type: "number", min: 0, max: array.depth - 1, class: "whole" },
        ),
        `of ${array.depth}`,
      ),
    array.levels > 1 &&
      field(
        "Level",
        select(
          "level",
          Array.from({ length: array.levels }, (_, at) => [String(at), String(at)]),
          params.get("level") ?? "0",
          (level) => {
            go({ ...LOOKING, level, offset: null });
          },
        ),
      ),
  ];
}

/** @param {Shown} shown */
function channelControl({ array: { channels, colour }, channels: chosen }) {
  /** @type {[string, string][]} */
  const options = channels
    .slice(0, MAX_LISTED)
    .map(({ name }, at) => [String(at), name.replace(/^\./, "") || String(at)]);
  if (colour.length > 1) options.unshift([colour.join(), "Colour"]);
  const change = (/** @type {string} */ channel) => {
    go({ channel });
  };
  return channels.length <= MAX_BUTTONS
    ? segments("Channel", options, chosen.join(), change)
    : field("Channel", select("channel", options, chosen.join(), change));
}

/** @param {Shown} shown */
function rangeControl(shown) {
  const ends = ["low", "high"].map((name) => numberField(shown, name, ""));
  void shown.range(viewOf(shown) === "picture").then((range) => {
    document.querySelectorAll("input.real").forEach((end, at) => {
      end.setAttribute("placeholder", short(range[at] ?? 0, 4));
    });
  });
  return field("Range", ends[0], "to", ends[1]);
}

/** @param {Shown} shown */
export function jumpControl(shown) {
  const { width, height, count, channels } = shown.array;
  return input(
    "jump",
    null,
    (text) => {
      if (text === null) return;
      const [x = NaN, y = 0, z = 0, ...more] = text
        .split(",")
        .map((part) => (/^\s*\d+\s*$/.test(part) ? Number(part) : NaN));
      const element = (z * height + y) * width + x;
      if (!(element < count) || more.length > 0 || (text.includes(",") && x >= width))
        throw new Error(`There is no element ${text}: give an index below ${count}, or x,y.`);
      shown.jumpTo(element * channels.length + (shown.channels[0] ?? 0));
      focus(".pane [tabindex]");
    },
    { placeholder: shown.hasRows ? "Go to x,y" : "Go to index", size: 10, "aria-label": "Go to an element" },
  );
}

/**
 * @param {Shown} shown
 * @param {Pane} pane
 */
export function saveButtons(shown, pane) {
  const save = (/** @type {string} */ format) => async () => {
    const wanted = {
      ...shown.of(pane),
      ...(format === "png" ? await shown.levels() : {}),
      slice: shown.slice,
      format,
      is_rerun: shown.rerun !== null,
    };
    await get("memory/save", { ...wanted, check: true });
    download(url("memory/save", wanted));
  };
  return h(
    "span",
    { class: "save" },
    ["npy", "png"].map((format) =>
      button(`.${format}`, save(format), {
        class: "quiet",
        name: `save ${pane} ${format}`,
        title: `Save as .${format}`,
        "aria-label": `Save ${shown.title(pane)} as .${format}`,
      }),
    ),
  );
}

/** @param {Shown} shown */
export function controls(shown) {
  const view = viewOf(shown);
  /** @type {[string, string][]} */
  const sides = [...PANES.map((pane) => /** @type {[string, string]} */ ([pane, shown.title(pane)])), ["all", "All"]];
  return [
    segments(
      "View",
      VIEWS.map((name) => [name, name.charAt(0).toUpperCase() + name.slice(1)]),
      view,
      (name) => {
        go({ view: name });
      },
    ),
    segments("Show", sides, shown.panes.length > 1 ? "all" : shown.panes.join(), (show) => {
      go({ show });
    }),
    typeControls(shown),
    view !== "table" && [shown.array.channels.length > 1 && channelControl(shown), rangeControl(shown)],
    view === "histogram" && histogramControl(shown),
  ];
}
