// Writes numbers and names for people.

/** @param {number} number */
export function grouped(number) {
  return number.toLocaleString("en-US");
}

/**
 * A count with its noun: "1 launch", "2 launches".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
}

/**
 * In decimal units, as the command line has them.
 * @param {number} bytes
 */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${short(bytes / 1000 ** power, 3)} ${["B", "kB", "MB", "GB", "TB"][power] ?? ""}`;
}

/** @param {number} microseconds */
export function duration(microseconds) {
  const power = microseconds < 1e3 ? 0 : microseconds < 1e6 ? 1 : 2;
  return `${short(microseconds / 1000 ** power, 3)} ${["µs", "ms", "s"][power] ?? ""}`;
}

/**
 * A number with no more digits than are worth reading.
 * @param {number} number
 * @param {number} digits
 */
export function short(number, digits = 6) {
  if (Number.isSafeInteger(number)) return String(number);
  const rounded = Number(number.toPrecision(digits));
  return (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e9 ? rounded.toExponential() : String(rounded)).replace(
    "e+",
    "e",
  );
}

/** @param {Device} device */
export function deviceName({ name, platform, driver }) {
  return `${name} (${platform}, driver ${driver})`;
}

/** @param {string} path */
export function lastPart(path) {
  return path.split(/[/\\]/).at(-1) ?? path;
}

/**
 * A first word that is a name, such as mem5 or clFinish, stays as it is.
 * @param {string} sentence
 */
export function capitalised(sentence) {
  return sentence.replace(/^(?!clreplay)[a-z](?=[a-z'-]*(?:[ ,]|$))/, (letter) => letter.toUpperCase());
}
