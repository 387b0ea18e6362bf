// Follows how far the server has read the trace, and shows any damage that it has found.

import { fill, h } from "../dom.js";
import { capitalised, counted } from "../format.js";
import { get, sleep } from "../server.js";

export const banner = h("div", { class: "banner warning damage", role: "status" });
export const fileName = h("span", { class: "file" });
export const reading = h("span", { class: "reading", role: "status" });

/** @type {Status} */
export let status;

export async function refreshStatus() {
  status = await get("status");
  const { file, damage, calls, indexed, is_indexed: isIndexed } = status;
  document.title = `${file ?? ""} · clreplay`;
  fill(fileName, file);
  fill(reading, !isIndexed && ["Indexing", h("progress", { max: calls, value: indexed })]);
  const rest = damage?.loses_calls ? ` Only the ${counted(calls, "call")} before that can be shown.` : "";
  fill(banner, damage && [h("strong", {}, `${capitalised(damage.message)}.`), rest]);
  dispatchEvent(new Event("statuschange"));
}

/** Ends once the status is known, and goes on asking until the whole trace has been read. */
export async function followStatus() {
  await refreshStatus();
  void (async () => {
    for (let pause = 50; !status.is_checked; pause = Math.min(500, pause * 2)) {
      await sleep(pause);
      await refreshStatus();
    }
  })();
}

/**
 * Waits until the server has read more, or all.
 * @param {AbortSignal} signal
 */
export async function progressed(signal) {
  if (!status.is_checked)
    await new Promise((resolve) => {
      addEventListener("statuschange", resolve, { once: true });
    });
  signal.throwIfAborted();
}
