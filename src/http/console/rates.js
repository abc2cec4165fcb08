// Rates, from samples of how many IDs this node has issued. The node keeps no history of them.

/** @import { Tag } from "./api.js" */
/** @typedef {{atMs: number, issued: number}} Sample */
/** @typedef {{atMs: number, perSecond: number}} Point */

export const WINDOW_MS = 60_000;
/** A search can ask again at once, and so short a span would be noise. */
const SHORTEST_SPAN_MS = 1_000;

/** Oldest first, and never empty. @type {Map<string, Sample[]>} */
const samples = new Map();

export const forget = () => samples.clear();

/** @param {Tag[]} tags */
export function record(tags) {
  const atMs = performance.now();
  for (const [name, all] of samples) {
    const recent = all.filter((sample) => atMs - sample.atMs <= WINDOW_MS);
    if (recent.length) samples.set(name, recent);
    else samples.delete(name);
  }
  for (const { name, issued } of tags) {
    const last = samples.get(name)?.at(-1);
    // A count that falls has started again.
    if (!last || issued < last.issued) samples.set(name, [{ atMs, issued }]);
    else if (atMs - last.atMs >= SHORTEST_SPAN_MS) samples.get(name)?.push({ atMs, issued });
  }
}

/** @type {(from: Sample, to: Sample) => number} */
const between = (from, to) => ((to.issued - from.issued) * 1000) / (to.atMs - from.atMs);

/** @type {(tag: Tag) => Point[]} */
export function history(tag) {
  const all = samples.get(tag.name) ?? [];
  return all.slice(1).map((to, index) => ({ atMs: to.atMs, perSecond: between(all[index], to) }));
}
