// Keeps the server's answers about the array that is shown.
//
// Some take a pass over all its values. A move of the selection must neither ask for those again, nor end one under way.

import { get, getBytes, sleep, url } from "../server.js";

/** How many are kept, and for how many milliseconds one goes on that nobody waits for. */
const MAX_KEPT = 100;
const GRACE = 100;

/** @typedef {{answer: Promise<unknown>, controller: AbortController, waiting: number, isDone: boolean}} Kept */

export class Answers {
  /** @type {Map<string, Kept>} */
  #kept = new Map();
  #array = "";
  #ended;

  /** @param {AbortSignal} ended */
  constructor(ended) {
    this.#ended = ended;
  }

  /** @param {string} array What names it. */
  keepOnly(array) {
    if (array !== this.#array) this.#kept.clear();
    this.#array = array;
  }

  /**
   * @template Answer
   * @param {string} key
   * @param {(signal: AbortSignal) => Promise<Answer>} ask
   * @param {AbortSignal} signal
   */
  async #shared(key, ask, signal) {
    signal.throwIfAborted();
    const controller = new AbortController();
    const kept = this.#kept.get(key) ?? {
      answer: ask(AbortSignal.any([this.#ended, controller.signal])),
      controller,
      waiting: 0,
      isDone: false,
    };
    this.#kept.delete(key);
    this.#kept.set(key, kept);
    for (const oldest of [...this.#kept.keys()].slice(0, -MAX_KEPT)) this.#kept.delete(oldest);
    const forget = () => {
      if (this.#kept.get(key) === kept) this.#kept.delete(key);
    };
    kept.waiting++;
    signal.addEventListener(
      "abort",
      () =>
        void sleep(GRACE).then(() => {
          if (--kept.waiting > 0 || kept.isDone) return;
          forget();
          kept.controller.abort();
        }),
    );
    const answer = await kept.answer.catch((/** @type {unknown} */ error) => {
      forget();
      signal.throwIfAborted();
      throw error;
    });
    kept.isDone = true;
    signal.throwIfAborted();
    return /** @type {Answer} */ (answer);
  }

  /**
   * @template {keyof Routes} Route
   * @param {Route} route
   * @param {Query} parameters
   * @param {AbortSignal} signal
   */
  get(route, parameters, signal) {
    return this.#shared(url(route, parameters), (own) => get(route, parameters, own), signal);
  }

  /**
   * @param {Query} parameters
   * @param {AbortSignal} signal
   */
  pixels(parameters, signal) {
    return this.#shared(
      url("memory/picture", parameters),
      (own) => getBytes("memory/picture", parameters, own),
      signal,
    );
  }
}
