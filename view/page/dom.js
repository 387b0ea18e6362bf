// Makes elements. Every string becomes a text node or an attribute, so nothing from a trace can become markup.

import { report } from "./shell/problems.js";

/** Characters that do not show, or that reorder the text round them. */
const HIDDEN = /(?![\t\n\u200c\u200d])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** @param {string} text */
export function visible(text) {
  return text.replaceAll("\r\n", "\n").replace(HIDDEN, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined) return [];
  return [child instanceof Node ? child : visible(String(child))];
}

/**
 * An element. An attribute that is a function handles the event of that name, and its failure is reported.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | (() => unknown)>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name, () => {
        Promise.resolve().then(value).catch(report);
      });
    } else if (name.startsWith("aria-") ? value !== null && value !== undefined : value || value === 0) {
      element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Replaces an element's children. The keyboard's focus stays on the control with the same `name` or `data-name`.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const nameOf = (/** @type {Element} */ it) => it.getAttribute("name") ?? it.getAttribute("data-name");
  const focused = document.activeElement;
  const name = focused && element.contains(focused) ? nameOf(focused) : null;
  element.replaceChildren(...nodes(children));
  const again = name && [...element.querySelectorAll("[name], [data-name]")].find((it) => nameOf(it) === name);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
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
  /** @type {HTMLSelectElement} */
  const element = h("select", { name, change: () => change(element.value) }, items);
  element.value = chosen;
  return element;
}

/**
 * A line of text, which takes effect on Enter or when it loses the focus. It gives null when it is empty.
 * @param {string} name
 * @param {string | null} value
 * @param {(value: string | null) => unknown} change
 * @param {Record<string, string | number>} attributes
 */
export function input(name, value, change, attributes = {}) {
  /** @type {HTMLInputElement} */
  const element = h("input", {
    name,
    value,
    spellcheck: "false",
    autocomplete: "off",
    change: () => change(element.value.trim() || null),
    ...attributes,
  });
  return element;
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} change
 */
export function checkbox(label, checked, change) {
  /** @type {HTMLInputElement} */
  const box = h("input", { type: "checkbox", name: label, checked, change: () => change(box.checked) });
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

/**
 * Gives the keyboard's focus to the first element that a selector finds.
 * @param {string} selector
 */
export function focus(selector) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) element.focus();
  if (element instanceof HTMLInputElement) element.select();
}
