// The page's address, which holds all that says what is shown: `#/SCREEN?PARAMETERS`.

/** @param {Query} parameters */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null && value !== undefined);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/**
 * @param {string} screen
 * @param {Query} parameters
 */
export function address(screen, parameters = {}) {
  return `#/${screen}?${query(parameters)}`.replace(/\?$/, "");
}

/** Browsers ignore a page that changes its address more than a few times a second, as a key that is held would. */
const WRITE_INTERVAL = 350;

/** What is shown and is not in the address bar yet, with the address that it replaces there. */
let unwritten = /** @type {{to: string, from: string} | null} */ (null);
let isWaiting = false;

function writeAddress() {
  if (unwritten?.from === location.hash) history.replaceState(null, "", unwritten.to);
  unwritten = null;
}

// A link or a reload must find the address as it is shown.
for (const event of ["click", "pagehide"]) addEventListener(event, writeAddress, { capture: true });

/** The address that is shown. */
export function whole() {
  return unwritten?.from === location.hash ? unwritten.to : location.hash;
}

export function current() {
  const [, screen = "", parameters = ""] = /^#\/([^?]*)\??(.*)$/.exec(whole()) ?? [];
  return { screen, params: new URLSearchParams(parameters) };
}

/**
 * The current address, with some parameters changed.
 * @param {Query} changes
 */
export function changed(changes) {
  const { screen, params } = current();
  return address(screen, { ...Object.fromEntries(params), ...changes });
}

/**
 * Goes to an address, from which Back returns.
 * @param {string} to
 */
export function visit(to) {
  writeAddress();
  location.hash = to;
}

/**
 * Changes some parameters, as a step that Back undoes.
 * @param {Query} changes
 */
export function go(changes) {
  visit(changed(changes));
}

/**
 * Changes some parameters, in a step too small for Back.
 * @param {Query} changes
 */
export function adjust(changes) {
  record(changes);
  queueMicrotask(() => dispatchEvent(new Event("hashchange")));
}

/**
 * Notes in the address what the screen already shows.
 * @param {Query} changes
 */
export function record(changes) {
  unwritten = { to: changed(changes), from: location.hash };
  dispatchEvent(new Event("addressrecord"));
  if (!isWaiting) writeSoon();
}

function writeSoon() {
  isWaiting = unwritten !== null;
  writeAddress();
  if (isWaiting) setTimeout(writeSoon, WRITE_INTERVAL);
}

/**
 * A parameter that is a number; null if it is absent or is none.
 * @param {URLSearchParams} params
 * @param {string} name
 */
export function numberIn(params, name) {
  const number = Number(params.get(name)?.trim() || NaN);
  return Number.isFinite(number) ? number : null;
}

/**
 * @param {URLSearchParams} params
 * @param {string[]} names
 * @returns {Query}
 */
export function only(params, names) {
  return Object.fromEntries(names.map((name) => [name, params.get(name)]));
}
