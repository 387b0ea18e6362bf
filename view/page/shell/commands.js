// Shows the commands that give the same answer as the screen.

import { fill, h } from "../dom.js";
import { sleep } from "../server.js";
import { button } from "../widgets.js";

export const commandBar = h("footer", { "aria-label": "The same on the command line" });

/** @param {string[]} commands */
export function showCommands(commands) {
  const copy = button(
    "Copy",
    async () => {
      await navigator.clipboard.writeText(commands.join("\n"));
      copy.textContent = "Copied";
      await sleep(1200);
      copy.textContent = "Copy";
    },
    { class: "quiet", title: "Copy the command that gives the same answer" },
  );
  fill(
    commandBar,
    commands.length > 0 && [
      h(
        "div",
        {},
        commands.map((command) => h("code", {}, command)),
      ),
      copy,
    ],
  );
}
