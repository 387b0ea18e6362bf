// The bar at the top: a tab for each screen, and the choice of a theme.

import { address, current, whole } from "../address.js";
import { h } from "../dom.js";
import { capitalised } from "../format.js";
import { button } from "../widgets.js";
import { showKeys } from "./keys.js";
import { fileName, reading } from "./status.js";

/** @type {Map<string, HTMLAnchorElement>} */
const tabs = new Map();
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  dispatchEvent(new Event("themechange"));
}

/** The theme that the system has is not stored, so the page follows the system again. */
function switchTheme() {
  const isDark = document.documentElement.dataset.theme !== "dark";
  if (isDark === prefersDark.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", isDark ? "dark" : "light");
  applyTheme();
}

/** @param {string[]} screens */
export function header(screens) {
  for (const name of screens) tabs.set(name, h("a", { href: address(name), "data-tab": name }, capitalised(name)));
  addEventListener("addressrecord", () => {
    markTab(current().screen);
  });
  prefersDark.addEventListener("change", applyTheme);
  applyTheme();
  return h(
    "header",
    {},
    h("img", { src: "icon.svg", alt: "clreplay", width: 16, height: 16 }),
    fileName,
    h("nav", { "aria-label": "Screens" }, [...tabs.values()]),
    reading,
    button("Theme", switchTheme, { class: "quiet", title: "Switch between light and dark" }),
    button("Keys", showKeys, { class: "quiet", title: "List the keyboard's shortcuts (?)" }),
  );
}

/**
 * A tab leads back to where its screen was left.
 * @param {string} shown
 */
export function markTab(shown) {
  for (const [name, tab] of tabs) tab.ariaCurrent = name === shown ? "page" : null;
  tabs.get(shown)?.setAttribute("href", whole() || address(shown));
}

/**
 * Has the tabs of some screens lead to a call, unless they were left there.
 * @param {number} call
 * @param {string[]} screens
 */
export function followCall(call, screens) {
  for (const [name, tab] of tabs) {
    const left = new URLSearchParams(tab.hash.split("?")[1]);
    if (screens.includes(name) && (left.get("at") ?? left.get("call")) !== String(call))
      tab.href = address(name, { call });
  }
}
