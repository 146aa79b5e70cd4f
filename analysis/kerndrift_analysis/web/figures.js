// Numbers as text. `figure`, `signed` and `percent` give what base/text.py gives.

const FIXED = [0, 1, 2].map(
  (digits) =>
    new Intl.NumberFormat("en-US", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
    }),
);
const EXACT = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 15 });

/** It is given all the digits, or it would round a number that is rounded already.
 * @param {number} value @param {number} digits */
function fixed(value, digits) {
  return FIXED[digits].format(/** @type {`${number}`} */ (value.toFixed(60)));
}

/** @param {number} value @param {number} digits */
export function rounded(value, digits) {
  return Number(fixed(value, digits).replaceAll(",", ""));
}

/** For the marks of an axis, which may differ only in a late digit. @param {number} value */
export function exact(value) {
  return EXACT.format(value || 0);
}

/** @param {number} value @returns {string} */
export function figure(value) {
  if (value <= 0) return value ? `-${figure(-value)}` : "0";
  if (value < 0.995) return value >= 0.005 ? fixed(value, 2) : exact(Number(value.toPrecision(1)));
  return fixed(value, value >= 99.95 || Number.isInteger(value) ? 0 : 1);
}

/** @param {number} value */
export function signed(value) {
  return (value > 0 ? "+" : "") + figure(value);
}

/** @param {number} change */
export function percent(change) {
  const [size, sign] = [Math.abs(change) * 100, change > 0 ? "+" : "-"];
  if (size >= 999.5) return `${rounded(change + 1, 0)}x`;
  if (size >= 0.095) return `${sign}${fixed(size, size >= 9.95 ? 0 : 1)}%`;
  return size ? `${sign}${fixed(Math.max(size, 0.01), 2).slice(1)}%` : "0%";
}

/** @param {number[]} values */
export function fromTo(...values) {
  return values.map(figure).join(" to ");
}

/** Return the start of a text that `fits`, or "". A number is in it whole or not at all.
 * @param {string} text @param {(text: string) => boolean} fits */
export function shortened(text, fits) {
  if (fits(text)) return text;
  let start = "";
  for (const [piece] of text.matchAll(/\d+(?:[.,]\d+)*|\D/gu)) {
    if (!fits(`${start}${piece}…`)) break;
    start += piece;
  }
  start = start.replace(/[\s(,.]+$/, "");
  return start.length > 2 ? `${start}…` : "";
}
