// One tag in the table.

import { h, row } from "./dom.js";
import { day, duration, exact, percent, rough } from "./format.js";
import { bar, bufferTone, chart } from "./gauges.js";
import { lookUp, t } from "./i18n.js";
import * as rates from "./rates.js";

/** @import { Buffers, Tag } from "./api.js" */
/** @import { Column } from "./dom.js" */

const DAY_MS = 86_400_000;
const MILLENNIUM_MS = 1_000 * 365.25 * DAY_MS;

/** @type {(stored: boolean) => Column[]} */
export const tagColumns = (stored) => [
  { title: t("column.tag") },
  { title: t("field.mode") },
  { title: t(stored ? "column.counter" : "column.knownCounter"), class: "counter" },
  { title: t("column.rate"), class: "rate" },
  { title: t("column.buffers"), class: "buffers" },
  { title: t("column.left"), class: "left" },
  { title: t("column.used"), class: "used" },
  { title: t("column.actions"), class: "actions" },
];

/** @type {(columns: Column[], tag: Tag, mayChange: boolean) => HTMLElement} */
export function tagRow(columns, tag, mayChange) {
  const cells = [
    title(tag),
    h("span", { class: `badge ${tag.mode}` }, lookUp(`mode.${tag.exact ? "exact" : tag.mode}`) ?? tag.mode),
    tag.counter && h("span", { class: "mono" }, ...inGroups(tag.counter)),
    tag.retired ? null : rate(tag),
    tag.buffer && buffers(tag.buffer),
    tag.buffer && timeLeft(tag.buffer),
    tag.used === null ? null : used(tag, tag.used),
    actions(tag, mayChange),
  ];
  return row(columns, cells, { "data-key": tag.name, class: tag.retired ? "retired" : tag.refuses && "refusing" });
}

/** A narrow page may break the number after a separator, and nowhere else. @param {string} integer */
const inGroups = (integer) => exact(integer).split(/(?<=\D)/).flatMap((group) => [group, h("wbr")]);

/** @param {string} code */
const refusal = (code) => t("refuses", { cause: lookUp(`code.${code}`) ?? code });

/** @param {Tag} tag */
function title(tag) {
  return [
    h("bdi", {}, tag.name),
    tag.format && h("small", { class: "mono description" }, tag.format),
    tag.description && h("small", { class: "description" }, tag.description),
    tag.retired && h("small", {}, t("retired")),
    tag.refuses && h("small", { class: "bad" }, refusal(tag.refuses)),
    tag.error && h("small", { class: "bad" }, tag.error),
  ];
}

/** @param {Tag} tag */
function rate(tag) {
  const points = rates.history(tag);
  const latest = points.at(-1)?.perSecond;
  const peak = rough(Math.max(0, ...points.map((point) => point.perSecond)));
  const number = h("span", { class: !latest && "muted" }, latest === undefined ? "…" : rough(latest));
  return h("div", { class: "gauge" }, chart(points, t("rate.chart", { peak })), number);
}

/** @param {Buffers} buffers */
function buffers({ current, current_size, next }) {
  const currentLabel = t("buffer.current", { left: exact(current), size: exact(current_size) });
  const nextLabel = t("buffer.next", { left: exact(next) });
  // Nothing is taken from the next buffer, so it is either full or not there yet.
  return [
    gauge(bar(current / current_size, currentLabel), rough(current)),
    gauge(bar(next > 0 ? 1 : 0, nextLabel, "reserve"), rough(next)),
  ];
}

/** @type {(picture: SVGElement, text: string) => HTMLElement} */
const gauge = (picture, text) => h("div", { class: "gauge" }, picture, h("span", {}, text));

/** @param {Buffers} buffers */
function timeLeft({ seconds_left: seconds }) {
  if (seconds === null) return h("span", { class: "muted" }, t("idle"));
  return h("span", { class: bufferTone(seconds), title: t("seconds", { s: seconds }) }, duration(seconds));
}

/** @type {(tag: Tag, share: number) => (HTMLElement | false)[]} */
function used(tag, share) {
  const end = tag.ends ?? tag.forecast?.runs_out;
  const leftMs = end ? Date.parse(end) - Date.now() : Infinity;
  const tone =
    share >= 0.95 || leftMs < 7 * DAY_MS ? "bad" : share >= 0.8 || leftMs < 90 * DAY_MS ? "warn" : "";
  const label = tag.limit === null ? t("used.time") : t("used.limit", { limit: exact(tag.limit) });
  return [
    gauge(bar(share, label, tone), percent(share)),
    tag.forecast !== null && h("small", {}, t("ends.left", { count: rough(Number(tag.forecast.ids_left)) })),
    !tag.retired && h("small", {}, forecast(tag, leftMs)),
  ];
}

/** @type {(tag: Tag, leftMs: number) => string} */
function forecast(tag, leftMs) {
  if (tag.forecast?.ids_left === "0" || (tag.ends !== null && leftMs <= 0)) return t("ends.reached");
  if (tag.reset && leftMs === Infinity) return lookUp(`reset.${tag.reset}`) ?? tag.reset;
  if (tag.forecast && !tag.forecast.ids_per_day) return tag.forecast.ids_per_day === 0 ? t("ends.idle") : "…";
  // The node forecasts only a tag whose limit is within reach.
  if (!tag.forecast && tag.ends === null && Number(tag.limit) < 1e17) return "…";
  if (leftMs > MILLENNIUM_MS) return t("ends.never");
  if (leftMs < DAY_MS) return t("ends.in", { time: duration(Math.max(0, leftMs) / 1000) });
  return t("ends.on", { day: day(new Date(Date.now() + leftMs)) });
}

/** @type {(tag: Tag, mayChange: boolean) => (HTMLElement | false)[]} */
function actions(tag, mayChange) {
  /** @param {"edit" | "advance" | "retire" | "revive" | "history" | "keys"} action */
  const button = (action) => {
    const attributes = {
      type: "button",
      class: action === "retire" ? "link bad" : "link",
      "data-key": action,
      "data-action": action,
      "aria-label": `${t(action)} ${tag.name}`,
    };
    return h("button", attributes, t(action));
  };
  const keys = tag.exact && !tag.retired && button("keys");
  if (!mayChange) return [keys, button("history")];
  if (tag.retired) return [button("revive"), button("history")];
  return [button("edit"), keys || (tag.mode !== "snowflake" && button("advance")), button("retire"), button("history")];
}
