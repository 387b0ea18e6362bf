// The controls and the small layouts that the screens share.

import { h } from "./dom.js";

/** @param {HTMLElement} control */
export function valueOf(control) {
  return "value" in control ? String(control.value) : "";
}

/**
 * A button.
 * @param {string} label
 * @param {() => unknown} click
 * @param {Record<string, string | boolean | null>} attributes
 */
export function button(label, click, attributes = {}) {
  return h("button", { type: "button", name: label, click, ...attributes }, label);
}

/**
 * A labelled control.
 * @param {string} label
 * @param {Child[]} controls
 */
export function field(label, ...controls) {
  return h("label", { class: "field" }, h("span", {}, label), controls);
}

/**
 * A list to choose from. Each option is a value with its text.
 * @param {string} name
 * @param {[string, string][]} options
 * @param {string} chosen
 * @param {(value: string) => unknown} change
 */
export function select(name, options, chosen, change) {
  const items = options.map(([value, text]) => Object.assign(h("option", {}, text), { value }));
  const element = h("select", { name, change: (own) => change(valueOf(own)) }, items);
  element.value = chosen;
  return element;
}

/**
 * A line of text, which takes effect on Enter or when it loses the focus. It gives null when it is empty.
 * @param {string} name
 * @param {string | null} value
 * @param {(value: string | null) => unknown} change
 * @param {Record<string, string | number | import("./dom.js").Handler>} attributes
 */
export function input(name, value, change, attributes = {}) {
  return h("input", {
    name,
    value,
    spellcheck: "false",
    autocomplete: "off",
    change: (own) => change(valueOf(own).trim() || null),
    ...attributes,
  });
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} change
 */
export function checkbox(label, checked, change) {
  const box = h("input", { type: "checkbox", name: label, checked, change: (own) => change(own.matches(":checked")) });
  return h("label", { class: "check" }, box, label);
}

/**
 * Buttons of which one is pressed. Each option is a value with its text.
 * @template {string} Choice
 * @param {string} label
 * @param {[Choice, string][]} options
 * @param {Choice} chosen
 * @param {(value: Choice) => unknown} change
 */
export function segments(label, options, chosen, change) {
  const buttons = options.map(([value, text]) =>
    button(text, () => change(value), { "aria-pressed": value === chosen }),
  );
  return h("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

/**
 * A table. A heading that ends in "#" is that of a column of numbers.
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const kind = (/** @type {number} */ column) => (headings[column]?.endsWith("#") ? "number" : null);
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((text, at) => h("th", { class: kind(at) }, text.replace(/#$/, ""))),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((row) =>
        h(
          "tr",
          {},
          row.map((cell, at) => h("td", { class: kind(at) }, cell)),
        ),
      ),
    ),
  );
}

/**
 * Labels with their values.
 * @param {[Child, Child][]} pairs
 */
export function pairs(pairs) {
  return h(
    "dl",
    {},
    pairs.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]),
  );
}

/**
 * What stands where there is nothing to show.
 * @param {Child[]} children
 */
export function empty(...children) {
  return h("div", { class: "empty" }, children);
}
