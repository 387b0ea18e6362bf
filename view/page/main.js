// Puts the page together, and shows the screen that the address names.

import { current } from "./address.js";
import { calls } from "./calls/screen.js";
import { fill, focus, h } from "./dom.js";
import { memory } from "./memory/screen.js";
import { overview } from "./overview/screen.js";
import { run } from "./run/screen.js";
import { commandBar, showCommands } from "./shell/commands.js";
import { header, markTab } from "./shell/header.js";
import { MAIN_AREA, handleKeys } from "./shell/keys.js";
import { clearProblem, problemBar, report } from "./shell/problems.js";
import { banner, followStatus } from "./shell/status.js";
import { source } from "./source/screen.js";
import { timeline } from "./timeline/screen.js";
import { empty } from "./widgets.js";

/** Each fills its element, and ends its work when the signal says so. */
const SCREENS = new Map(Object.entries({ overview, calls, timeline, memory, source, run }));

const main = h("main");
/** @type {{name: string, screen: ViewerScreen, controller: AbortController} | null} */
let shown = null;
let turns = 0;

async function route() {
  const { screen, params } = current();
  const name = screen || "overview";
  clearProblem();
  markTab(name);
  if (shown?.name !== name) {
    shown?.controller.abort();
    shown = null;
    showCommands([]);
    const [controller, make] = [new AbortController(), SCREENS.get(name)];
    const root = h("div", { class: `screen ${make ? name : ""}` });
    fill(main, root);
    if (make) shown = { name, controller, screen: make(root, controller.signal) };
    else fill(root, empty("There is no such screen."));
  }
  // Tests and screen readers wait for this.
  main.ariaBusy = "true";
  const turn = ++turns;
  await shown?.screen.update(params).catch(report);
  if (turn !== turns) return;
  main.ariaBusy = "false";
  if (document.activeElement === document.body) focus(MAIN_AREA);
}

document.body.append(header([...SCREENS.keys()]), banner, problemBar, main, commandBar);
handleKeys([...SCREENS.keys()], () => shown?.screen.keys ?? {});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  report(event.reason);
});
await followStatus();
addEventListener("hashchange", () => void route());
await route();
