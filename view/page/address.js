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

export function current() {
  const [, screen = "", parameters = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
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
  location.replace(changed(changes));
}

/**
 * Notes in the address what the screen already shows.
 * @param {Query} changes
 */
export function record(changes) {
  history.replaceState(null, "", changed(changes));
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
