// The keys that work anywhere on a screen, and the list of all keys.

import { button, h, pairs } from "../dom.js";

/** @type {[string, string][]} */
const KEYS = [
  ["1 2 3 4 5 6", "Go to a screen"],
  ["↑ ↓ ← → PageUp PageDown Home End", "Move in a list, table, picture, chart or timeline"],
  ["+ - 0", "Zoom in, zoom out, show all"],
  ["/", "Calls: search"],
  ["g", "Calls: go to a number. Memory: go to an element"],
  ["[ ]", "Memory: the previous or next change. Timeline: the previous or next call"],
  ["Enter", "Memory: the history of the value, and the work-item that wrote it"],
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
    const act = { ...everywhere, ...keysOfScreen() }[event.key];
    if (!act || isTyping || isBrowsers || event.defaultPrevented) return;
    event.preventDefault();
    act();
  });
}
