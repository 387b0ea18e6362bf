// What a pane holds: the range of its values, and how many have each mark.

import { go } from "../address.js";
import { h } from "../dom.js";
import { grouped, short } from "../format.js";
import { get } from "../server.js";
import { saveButtons, viewOf } from "./controls.js";
import { DIFFERS, MARKS, MISSING, STILL_NEW, WRONG } from "./marks.js";

/** @typedef {import("./shown.js").Shown} Shown */

/**
 * Goes to the next value with a mark.
 * @param {Shown} shown
 * @param {Pane} pane
 * @param {number} marks
 */
async function goToNext(shown, pane, marks) {
  const from = shown.selected ? shown.selected.element * shown.array.channels.length + shown.selected.channel + 1 : 0;
  const found = await get("memory/find", { ...shown.of(pane), marks, from }, shown.signal);
  if (found !== null) shown.jumpTo(found);
}

/**
 * @param {Shown} shown
 * @param {Pane} pane
 * @param {Summary} summary
 */
export function legend(shown, pane, { range, mean, counts }) {
  const count = (/** @type {number} */ bit) => counts[bit] ?? 0;
  const present = MARKS.filter(({ bit }) => count(bit) > 0 && !(bit === DIFFERS && count(DIFFERS) === count(WRONG)));
  const chips = present.map(({ bit, name, label, meaning }) =>
    h(
      "button",
      {
        type: "button",
        class: "chip",
        name: `next ${name} ${pane}`,
        title: `${meaning} Click to go to the next.`,
        click: () => goToNext(shown, pane, bit),
      },
      h("i", { class: `swatch ${name}` }),
      `${grouped(count(bit))} ${bit === DIFFERS && !shown.rerun ? "changed" : label}`,
    ),
  );
  const isEqual = pane === "difference" && count(DIFFERS) === 0;
  const name = shown.channels.length === 1 ? shown.array.channels[shown.channels[0] ?? 0]?.name.replace(/^\./, "") : "";
  const extent = range && `${name ? `${name}: ` : ""}${short(range[0])} to ${short(range[1])}`;
  return [
    isEqual
      ? h("span", { class: "faint extent" }, count(MISSING) > 0 ? "none is known" : "none")
      : extent &&
        h(
          "span",
          { class: "faint extent", title: `The mean is ${short(mean ?? NaN)}` },
          extent,
          shown.panes.length === 1 && `, mean ${short(mean ?? NaN, 4)}`,
        ),
    chips,
    viewOf(shown) === "table" &&
      shown.panes.length === 1 &&
      pane !== "difference" &&
      h(
        "span",
        { class: "faint" },
        h("i", { class: "swatch changed" }),
        shown.rerun ? "different" : "changed by this call",
      ),
    count(STILL_NEW) > 0 &&
      viewOf(shown) === "picture" &&
      h(
        "button",
        {
          type: "button",
          class: "quiet",
          name: `stripes ${pane}`,
          click: () => {
            go({ hide: shown.hidden ^ STILL_NEW || null });
          },
        },
        shown.hidden & STILL_NEW ? "show" : "hide",
      ),
    saveButtons(shown, pane),
  ];
}
