// What can be special about a value. `src/memory/contents.rs` has the same bits.

export const MISSING = 1;
export const NEVER_WRITTEN = 2;
export const STILL_NEW = 4;
export const NAN = 8;
export const INFINITE = 16;
export const DIFFERS = 32;
export const WRONG = 64;

/** The most telling first. `name` is the class and the colour in the style sheet. */
export const MARKS = [
  { bit: WRONG, name: "wrong", label: "wrong", meaning: "It differs by more than the finding allows." },
  { bit: NAN, name: "nan", label: "NaN", meaning: "It is not a number." },
  { bit: INFINITE, name: "infinite", label: "infinite", meaning: "It is infinite." },
  {
    bit: DIFFERS,
    name: "differs",
    label: "different",
    meaning: "Its bits differ. In a picture, orange is greater and blue is smaller.",
  },
  { bit: NEVER_WRITTEN, name: "never-written", label: "never written", meaning: "No command could have written it." },
  { bit: MISSING, name: "missing", label: "not in the trace", meaning: "The trace does not hold it." },
  {
    bit: STILL_NEW,
    name: "still-new",
    label: "as allocated",
    meaning: "It is what the memory held when it was new: either no kernel wrote it, or one wrote that same value.",
  },
];

/** @param {number} bits */
export function mostTelling(bits) {
  return MARKS.find(({ bit }) => bits & bit);
}
