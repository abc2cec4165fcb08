// Fill bars and the small chart. They are SVG, whose sizes are attributes: the page's policy
// forbids inline styles.

import { svg } from "./dom.js";
import { WINDOW_MS } from "./rates.js";

/** @import { Point } from "./rates.js" */

/** @type {(share: number, label: string, tone?: string) => SVGElement} */
export function bar(share, label, tone = "") {
  const percent = (Math.min(1, Math.max(0, share || 0)) * 100).toFixed(1);
  return svg(
    "svg",
    { class: `bar ${tone}`, role: "meter", "aria-label": label, "aria-valuenow": percent },
    svg("title", {}, label),
    svg("rect", { width: `${percent}%`, height: "100%" }),
  );
}

// The latest point is at the right edge, and zero at the bottom.
/** @type {(points: Point[], label: string) => SVGElement} */
export function chart(points, label) {
  const peak = Math.max(...points.map((point) => point.perSecond)) || 1;
  const latestMs = points.at(-1)?.atMs ?? 0;
  const places = points.map(({ atMs, perSecond }) => [
    (100 - ((latestMs - atMs) / WINDOW_MS) * 100).toFixed(1),
    (98 - (perSecond / peak) * 90).toFixed(1),
  ]);
  const line = places.join(" ");
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return svg(
    "svg",
    { class: "chart", role: "img", ...frame },
    svg("title", {}, label),
    places.length > 1 && svg("polygon", { points: `${places[0][0]},100 ${line} 100,100` }),
    places.length > 1 && svg("polyline", { points: line }),
  );
}

/** How worrying it is to have so little buffer left. @param {number} seconds */
export const bufferTone = (seconds) => (seconds < 10 ? "bad" : seconds < 60 ? "warn" : "");
