// Numbers a text's lines as its compiler does, and finds the line that a message names.

import { lastPart } from "../format.js";

/** @typedef {{file: string | null, line: number}} LineName The file is null in a program that does not name itself. */

/** @param {string} text */
export function linesOf(text) {
  return text.split(/\r\n|[\r\n]/);
}

/**
 * The name of each line. A `#line` directive has none, and changes those after it.
 * @param {string[]} lines
 * @param {string | null} path
 * @returns {(LineName | null)[]}
 */
export function namesOf(lines, path) {
  let [file, line] = [path, 0];
  return lines.map((text) => {
    const [, number, name] = /^\s*#\s*(?:line\s+)?(\d+)(?:\s+"([^"]*)")?/.exec(text) ?? [];
    if (number === undefined) return { file, line: ++line };
    [file, line] = [name ?? file, Number(number) - 1];
    return null;
  });
}

/**
 * The name that a file goes by.
 * @param {SourceFile} file
 */
export function titleOf({ included_as: path, text }) {
  const named =
    path ??
    namesOf(
      linesOf(text.slice(0, 4096)).filter((line) => line.trim()),
      null,
    ).find(Boolean)?.file;
  return named ? lastPart(named) : "program.cl";
}

/**
 * Gives a function that finds a named line: its file's place, and its own place in that file. Each driver has its own
 * name for a program's main source, so a name that no file has means that.
 * @param {SourceFile[]} files
 * @param {(file: SourceFile) => string} textOf
 */
export function lineFinder(files, textOf) {
  const names = files.map((file) => namesOf(linesOf(textOf(file)), file.included_as));
  return (/** @type {string} */ path, /** @type {number} */ wanted) => {
    const numbered = names.flatMap((ofFile, file) =>
      ofFile.flatMap((name, row) => (name?.line === wanted ? [{ file, row, path: name.file }] : [])),
    );
    const endsAlike = (/** @type {string | null} */ own) => own !== null && lastPart(own) === lastPart(path);
    return (
      numbered.find((it) => it.path === path) ??
      numbered.find((it) => endsAlike(it.path)) ??
      numbered.find((it) => it.path === null)
    );
  };
}
