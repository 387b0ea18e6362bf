// Asks the server. Paths are relative to the page's, so they carry its token.

import { query } from "./address.js";

/**
 * @param {string} route
 * @param {Query} parameters
 */
export function url(route, parameters) {
  return `api/${route}?${query(parameters)}`;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function ask(path, options) {
  const response = await fetch(path, options).catch((/** @type {unknown} */ error) => {
    options.signal?.throwIfAborted();
    throw new Error("clreplay does not answer. If it has been stopped, run `clreplay view` again.", { cause: error });
  });
  if (response.ok) return response;
  if (response.status === 403) throw new Error("This address is from an earlier `clreplay view`. Open the new one.");
  /** @type {unknown} */
  const answer = await response.json();
  throw new Error(/** @type {{error: string}} */ (answer).error);
}

/**
 * @template {keyof Routes} Route
 * @param {Route} route
 * @param {Query} parameters
 * @param {AbortSignal | null} signal
 */
export async function get(route, parameters = {}, signal = null) {
  /** @type {unknown} */
  const answer = await (await ask(url(route, parameters), { signal })).json();
  signal?.throwIfAborted();
  return /** @type {Routes[Route]} */ (answer);
}

/**
 * @param {string} route
 * @param {Query} parameters
 * @param {AbortSignal} signal
 */
export async function getBytes(route, parameters, signal) {
  const bytes = await (await ask(url(route, parameters), { signal })).arrayBuffer();
  signal.throwIfAborted();
  return new Uint8ClampedArray(bytes);
}

/**
 * @param {"job" | "cancel" | "edit"} route
 * @param {object} body
 * @returns {Promise<unknown>}
 */
export async function post(route, body) {
  return (await ask(url(route, {}), { method: "POST", body: JSON.stringify(body) })).json();
}

/**
 * Gives a function that gives a signal for new work, and ends the work that had the one before.
 * @param {AbortSignal} parent It ends all the work.
 */
export function latestOnly(parent) {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return AbortSignal.any([parent, controller.signal]);
  };
}

/**
 * @param {number} milliseconds
 * @param {AbortSignal | null} signal
 */
export async function sleep(milliseconds, signal = null) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal?.throwIfAborted();
}

/**
 * Has the browser save a file.
 * @param {string} href
 * @param {string} name
 */
export function download(href, name = "") {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}
