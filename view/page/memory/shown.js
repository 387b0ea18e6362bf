// An array as the address shows it: its panes, channels, range and selected value. Every view draws from this.

import { adjust, go, numberIn, only } from "../address.js";
import { get } from "../server.js";

/** The parameters that name an array, and those that lay it out. */
export const PLACE = ["call", "arg", "object", "at", "level", "type", "repeats", "job"];
export const SHAPE = ["width", "height"];

/** The order of the panes, and of the parts of a cell. @type {Pane[]} */
export const PANES = ["left", "right", "difference"];

/** @typedef {{element: number, channel: number}} Spot One value. */

/**
 * One way to show the panes.
 * @typedef {object} View
 * @property {HTMLElement[]} elements One for each pane.
 * @property {(shown: Shown, signal: AbortSignal) => Promise<void>} show
 */

export class Shown {
  /** Tells the user what lies under the pointer. @type {(text: string | null) => void} */
  readout = () => undefined;
  /** Opens a value's history, and runs the launches that wrote it. @type {(spot: Spot) => void} */
  inspect = () => undefined;

  /**
   * @param {MemoryArray} array
   * @param {URLSearchParams} params
   * @param {Job | null} rerun The job whose values stand on the right, if those after the call do not.
   * @param {AbortSignal} signal It ends when the address changes.
   * @param {import("./answers.js").Answers} answers
   */
  constructor(array, params, rerun, signal, answers) {
    this.answers = answers;
    this.array = array;
    this.params = params;
    this.rerun = rerun;
    this.query = only(params, [...PLACE, ...SHAPE]);
    const show = params.get("show") ?? "right";
    this.panes = show === "all" ? PANES : [PANES.find((pane) => pane === show) ?? "right"];
    const chosen = params
      .get("channel")
      ?.split(",")
      .map(Number)
      .filter((channel) => channel in array.channels);
    this.channels = chosen?.length ? chosen.slice(0, 4) : array.colour;
    this.hidden = numberIn(params, "hide") ?? 0;
    this.selected = this.#spotAt(numberIn(params, "offset"));
    const ofSelected = Math.floor((this.selected?.element ?? 0) / (array.width * array.height));
    this.slice = Math.max(0, Math.min(array.depth - 1, Math.floor(numberIn(params, "slice") ?? ofSelected)));
    this.signal = signal;
  }

  /** Whether it has rows of its own, or the user's. */
  get hasRows() {
    return this.array.has_shape || this.params.has("width");
  }

  /** @param {Pane} pane */
  title(pane) {
    const expected = this.rerun?.request.reference === null ? "Recorded" : "Reference";
    return {
      left: this.rerun ? expected : "Before",
      right: this.rerun ? "Replayed" : "After",
      difference: "Difference",
    }[pane];
  }

  /** @param {Pane} pane */
  of(pane) {
    return { ...this.query, pane, channel: this.channels.join() };
  }

  /** @param {Pane} pane */
  summary(pane) {
    return this.answers.get("memory/summary", this.of(pane), this.signal);
  }

  /**
   * The values from black to white, or from bottom to top. Panes side by side share one, so that equal values look alike.
   * @param {boolean} prefersOwn Whether the type's own range is taken where it has one.
   * @returns {Promise<[number, number]>}
   */
  async range(prefersOwn) {
    const [low, high] = [numberIn(this.params, "low"), numberIn(this.params, "high")];
    if (low !== null && high !== null) return [low, high];
    const own = prefersOwn ? this.array.channels[this.channels[0] ?? 0]?.own_range : null;
    /** @type {Pane[]} */
    const sides = this.panes.length > 1 ? ["left", "right"] : [this.panes[0] === "left" ? "left" : "right"];
    const ends =
      own ??
      (await Promise.all(sides.map((pane) => this.summary(pane)))).flatMap(({ range, scale }) => scale ?? range ?? []);
    const [least, greatest] = ends.length > 0 ? [Math.min(...ends), Math.max(...ends)] : [0, 1];
    // One value alone is black if it is 0 or less, and white otherwise.
    const [first, last] = least < greatest ? [least, greatest] : least > 0 ? [0, least] : [least, least === 0 ? 1 : 0];
    return [low ?? first, high ?? last];
  }

  /** It has 0 in it, and is never empty. @returns {Promise<[number, number]>} */
  async rangeOfDifferences() {
    const [least, greatest] = (await this.summary("difference")).range ?? [0, 0];
    return least === 0 && greatest === 0 ? [-1, 1] : [Math.min(0, least), Math.max(0, greatest)];
  }

  /** @returns {Promise<{low: number, high: number, largest: number, hidden: number}>} */
  async levels() {
    const [[low, high], differences] = await Promise.all([
      this.range(true),
      this.panes.includes("difference") ? this.summary("difference") : null,
    ]);
    return { low, high, largest: Math.max(0, ...(differences?.range?.map(Math.abs) ?? [])), hidden: this.hidden };
  }

  /**
   * Where a value lies, in bytes from the start of the object. That stays the same whatever the type and shape.
   * @param {Spot} spot
   */
  offsetOf({ element, channel }) {
    const { size, skipped, channels, row_pitch: pitch } = this.array;
    const packed = element * size + (channels[channel]?.offset ?? 0);
    if (!pitch) return skipped + packed;
    const row = Math.floor(packed / pitch.bytes);
    return (
      skipped + Math.floor(row / pitch.rows) * pitch.slice + (row % pitch.rows) * pitch.row + (packed % pitch.bytes)
    );
  }

  /**
   * @param {number | null} offset
   * @returns {Spot | null}
   */
  #spotAt(offset) {
    const { size, skipped, channels, count, row_pitch: pitch } = this.array;
    if (offset === null || offset < skipped) return null;
    let packed = offset - skipped;
    if (pitch) {
      const [slice, inSlice] = pitch.slice > 0 ? [Math.floor(packed / pitch.slice), packed % pitch.slice] : [0, packed];
      packed = (slice * pitch.rows + Math.floor(inSlice / pitch.row)) * pitch.bytes + (inSlice % pitch.row);
    }
    const element = Math.floor(packed / size);
    const starts = channels.map((channel) => channel.offset).filter((start) => start <= packed % size);
    // The channels of a packed pixel share their bytes.
    const sharing = channels.flatMap((channel, at) => (channel.offset === (starts.at(-1) ?? 0) ? [at] : []));
    return element < count
      ? { element, channel: sharing[numberIn(this.params, "lane") ?? 0] ?? sharing[0] ?? 0 }
      : null;
  }

  /**
   * The changes to the address that select a value.
   * @param {Spot} spot
   */
  selecting(spot) {
    const { channels } = this.array;
    const lane = spot.channel - channels.findIndex((channel) => channel.offset === channels[spot.channel]?.offset);
    return { offset: this.offsetOf(spot), lane: lane || null, slice: null };
  }

  /**
   * Moves the selection by a key. It runs nothing.
   * @param {Spot} spot
   */
  select(spot) {
    if (spot.element < 0 || spot.element >= this.array.count) return;
    // The next key may come before the screen has been drawn again.
    this.selected = spot;
    adjust(this.selecting(spot));
  }

  /**
   * Selects a value by its number among those of all channels, and shows its channel.
   * @param {number} number
   */
  jumpTo(number) {
    const width = this.array.channels.length;
    const spot = { element: Math.floor(number / width), channel: number % width };
    go({ ...this.selecting(spot), ...(this.channels.includes(spot.channel) ? {} : { channel: spot.channel }) });
  }

  /**
   * "(5, 77)", or "[15405]", with the channel if there are several.
   * @param {number} element
   * @param {number | null} channel
   */
  nameOf(element, channel = null) {
    const { width, height, depth, channels } = this.array;
    const place = [
      element % width,
      Math.floor(element / width) % height,
      ...(depth > 1 ? [Math.floor(element / (width * height))] : []),
    ];
    const name = channel === null ? "" : (channels[channel]?.name ?? "");
    return `${this.hasRows ? `(${place.join(", ")})` : `[${element}]`}${/^\w/.test(name) ? "." : ""}${name}`;
  }

  /**
   * Tells the user an element's shown values, in each pane.
   * @param {number | null} element
   * @param {AbortSignal} signal
   */
  async tellOf(element, signal) {
    const cells = element === null ? [] : await this.cellsOf(element, this.channels, signal);
    const values = (/** @type {Pane} */ pane) => cells.map(([texts]) => texts[PANES.indexOf(pane)] ?? "?").join(", ");
    this.readout(
      element === null
        ? null
        : [this.nameOf(element), ...this.panes.map((pane) => `${this.title(pane).toLowerCase()} ${values(pane)}`)].join(
            "   ",
          ),
    );
  }

  /**
   * The cells of one element.
   * @param {number} element
   * @param {number[]} channels
   * @param {AbortSignal} signal
   */
  async cellsOf(element, channels, signal) {
    const one = (/** @type {number} */ column) =>
      get("memory/cells", { ...this.query, across: 1, row: element, rows: 1, column, columns: 1 }, signal);
    return (await Promise.all(channels.map(one))).flatMap((rows) => rows[0] ?? []);
  }
}
