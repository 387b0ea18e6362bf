// Makes elements. Every string becomes a text node or an attribute, so nothing from a trace can become markup.

import { report } from "./shell/problems.js";

/** Characters that do not show, or that reorder the text round them. */
const HIDDEN = /(?![\t\n\u200c\u200d])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** @typedef {(element: HTMLElement) => unknown} Handler */
/** @type {WeakMap<Node, Record<string, Handler>>} */
const handlers = new WeakMap();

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
 * @param {Record<string, string | number | boolean | null | undefined | Handler>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      handlers.set(element, { ...handlers.get(element), [name]: value });
      element.addEventListener(name, () => {
        // A field that is removed while it has unfinished text reports that as a change.
        const handle = () =>
          name !== "change" || element.isConnected ? handlers.get(element)?.[name]?.(element) : null;
        Promise.resolve().then(handle).catch(report);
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
 * Gives the keyboard's focus to the first element that a selector finds.
 * @param {string} selector
 */
export function focus(selector) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) element.focus();
  if (element instanceof HTMLInputElement) element.select();
}

/**
 * As `fill`, but the elements that are there stay, and become like the new ones. That keeps a caret, unfinished text, an
 * open list, and a click that has begun. So nothing may hold on to the new elements.
 * @param {Element} element
 * @param {Child[]} children
 */
export function update(element, ...children) {
  const wanted = [...h("div", {}, children).childNodes];
  while (element.childNodes.length > wanted.length) element.lastChild?.remove();
  wanted.forEach((fresh, at) => {
    const old = element.childNodes[at];
    const isAlike =
      old instanceof Element &&
      fresh instanceof Element &&
      old.tagName === fresh.tagName &&
      old.getAttribute("name") === fresh.getAttribute("name");
    if (isAlike) makeLike(old, fresh);
    else if (!old) element.append(fresh);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function makeLike(old, fresh) {
  const value = fresh instanceof HTMLSelectElement || fresh instanceof HTMLInputElement ? fresh.value : null;
  const isBeingTyped =
    old === document.activeElement && old instanceof HTMLInputElement && old.value !== old.defaultValue;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  handlers.set(old, handlers.get(fresh) ?? {});
  update(old, [...fresh.childNodes]);
  if (old instanceof HTMLInputElement && fresh instanceof HTMLInputElement) old.checked = fresh.checked;
  if ("value" in old && value !== null && old.value !== value && !isBeingTyped) old.value = value;
}
