// Shows what went wrong, without taking the screen away.

import { capitalised } from "../format.js";

export const problemBar = Object.assign(document.createElement("div"), {
  className: "banner bad problem",
  role: "alert",
});

export function clearProblem() {
  problemBar.textContent = "";
}

/** @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @param {unknown} error */
export function messageOf(error) {
  return capitalised(error instanceof Error ? error.message : String(error));
}

/**
 * Work that was ended on purpose is no problem.
 * @param {unknown} error
 */
export function report(error) {
  if (!isAbort(error)) problemBar.textContent = messageOf(error);
}
