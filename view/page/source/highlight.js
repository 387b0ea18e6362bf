// Colours OpenCL C, one line at a time.

import { h } from "../dom.js";

/** A longer line is generated code, and is left plain. */
const MAX_LENGTH = 2000;

const KEYWORD =
  "(?:__)?(?:kernel|global|local|constant|private|generic|read_only|write_only|read_write|attribute__)|if|else|for|while|do" +
  "|switch|case|default|break|continue|return|goto|sizeof|typedef|struct|union|enum|const|volatile|restrict|static|inline|extern|pipe";
const TYPE =
  "(?:u?(?:char|short|int|long)|half|float|double)(?:[2348]|16)?|void|bool|unsigned|signed|\\w+_t|atomic_(?:u?int|u?long|float|flag)";

/** Each kind of token with its pattern. The first that matches wins. @type {[string, string][]} */
const TOKENS = [
  ["comment", "//.*|/\\*.*?(?:\\*/|$)"],
  ["string", "\"(?:[^\"\\\\]|\\\\.)*\"|'(?:[^'\\\\]|\\\\.)+'"],
  ["directive", "^\\s*#\\s*\\w+"],
  ["number", "(?:\\b\\d|\\.\\d)(?:[eEpP][+-]|[\\w.])*"],
  ["keyword", `\\b(?:${KEYWORD})\\b`],
  ["type", `\\b(?:${TYPE})\\b`],
  ["called", "\\b\\w+(?=\\s?\\()"],
];
const ANY_TOKEN = new RegExp(TOKENS.map(([, pattern]) => `(${pattern})`).join("|"), "gs");
const COMMENT_OR_STRING = new RegExp(
  TOKENS.slice(0, 2)
    .map(([, pattern]) => pattern)
    .join("|"),
  "gs",
);

/**
 * Where the comment that a line begins in ends.
 * @param {string} line
 * @param {boolean} isInComment
 */
function commentEnd(line, isInComment) {
  return !isInComment ? 0 : line.includes("*/") ? line.indexOf("*/") + 2 : line.length;
}

/**
 * For each line, whether it begins inside a comment.
 * @param {string[]} lines
 */
export function commentStates(lines) {
  let isInside = false;
  return lines.map((line) => {
    const before = isInside;
    if (!isInside || line.includes("*/")) {
      const rest = line.slice(commentEnd(line, isInside));
      const last = rest.includes("/*") && rest.length <= MAX_LENGTH ? rest.match(COMMENT_OR_STRING)?.at(-1) : undefined;
      isInside = last !== undefined && last.startsWith("/*") && !last.slice(2).endsWith("*/");
    }
    return before;
  });
}

/**
 * @param {string} line
 * @returns {Child}
 */
export function highlighted(line, isInComment = false) {
  if (line.length > MAX_LENGTH) return line;
  const end = commentEnd(line, isInComment);
  /** @type {Child[]} */
  const parts = [end > 0 && h("span", { class: "c-comment" }, line.slice(0, end))];
  let done = end;
  for (const token of line.slice(end).matchAll(ANY_TOKEN)) {
    const [kind] = TOKENS.find((_, at) => token[at + 1] !== undefined) ?? [""];
    parts.push(line.slice(done, end + token.index), h("span", { class: `c-${kind}` }, token[0]));
    done = end + token.index + token[0].length;
  }
  return [parts, line.slice(done)];
}
