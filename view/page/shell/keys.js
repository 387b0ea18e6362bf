// The keys that work anywhere on a screen, and the list of all keys.

import { focus, h } from "../dom.js";
import { button, pairs } from "../widgets.js";

/** What has the focus on each screen, unless something else has. */
export const MAIN_AREA = "main :is(.scroller, canvas, .code)";
const AREA_KEYS = /^(Arrow\w+|Page\w+|Home|End|[-+=0])$/;

/** @type {[string, string][]} */
const KEYS = [
  ["1 2 3 4 5 6", "Go to a screen"],
  ["↑ ↓ ← → PageUp PageDown Home End", "Move in a list, table, picture, chart or timeline"],
  ["+ - 0", "Zoom in, zoom out, show all"],
  ["/", "Calls: search"],
  ["g", "Calls: go to a number. Memory: go to an element"],
  ["[ ]", "Memory: the previous or next change. Timeline: the previous or next call"],
  ["Enter", "Calls: the memory at the call. Memory: the history of the value, and the work-item that wrote it"],
  ["Esc", "Memory: close that"],
  ["e", "Source: edit"],
  ["Ctrl+Enter", "Source: run the launch with the edit"],
  ["?", "This list"],
];

export function showKeys() {
  const rows = pairs(KEYS.map(([keys, action]) => [keys.split(" ").map((key) => h("kbd", {}, key)), action]));
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    {
      "aria-label": "Keys",
      close: () => {
        dialog.remove();
      },
    },
    h("h2", {}, "Keys"),
    rows,
    button("Close", () => {
      dialog.close();
    }),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string[]} screens
 * @param {() => Record<string, () => void>} keysOfScreen
 */
export function handleKeys(screens, keysOfScreen) {
  const toScreen = (/** @type {string} */ name) => () =>
    document.querySelector(`[data-tab=${name}]`)?.dispatchEvent(new MouseEvent("click"));
  /** @type {Record<string, () => unknown>} */
  const everywhere = { "?": showKeys, ...Object.fromEntries(screens.map((name, at) => [at + 1, toScreen(name)])) };
  addEventListener("keydown", (event) => {
    const isTyping =
      event.target instanceof Element && event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
    // Many keyboards need AltGr for a bracket, which Windows reports as Ctrl and Alt.
    const isBrowsers = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isTyping && event.key === "Escape" && event.target instanceof HTMLInputElement) focus(MAIN_AREA);
    if (isTyping || isBrowsers || event.defaultPrevented) return;
    const act = { ...everywhere, ...keysOfScreen() }[event.key];
    if (act) {
      event.preventDefault();
      act();
    } else if (
      AREA_KEYS.test(event.key) &&
      document.activeElement?.matches("body, .toolbar *, .pane-head *, header *")
    ) {
      // After a click on a control, these still mean the list or the picture.
      focus(MAIN_AREA);
      if (
        event.isTrusted &&
        !document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: event.key, cancelable: true }))
      )
        event.preventDefault();
    }
  });
}
