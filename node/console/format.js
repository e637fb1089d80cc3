// Figures as people read them.

const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

/** @param {number} number */
export const count = (number) => compact.format(Math.round(10 * number) / 10);

/** @param {number} fraction */
export const percent = (fraction) => `${Math.round(100 * fraction)}%`;

/**
 * @param {number} number
 * @param {string} noun
 */
export const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {number} number
 * @param {[number, string][]} units From small to large, each with its size.
 */
function inUnits(number, units) {
  const [size, unit] = units.findLast(([size], index) => index === 0 || number >= size) ?? [1, ""];
  return `${short.format(number / size)} ${unit}`;
}

/** @param {number} number */
export const bytes = (number) =>
  inUnits(
    number,
    ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, power) => [1024 ** power, unit]),
  );

/** @param {number} number */
export const micros = (number) =>
  inUnits(
    number,
    ["µs", "ms", "s"].map((unit, power) => [1000 ** power, unit]),
  );

/** @param {number} seconds */
export function ago(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s ago`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min ago`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h ago` : `${Math.round(seconds / 86400)} days ago`;
}
