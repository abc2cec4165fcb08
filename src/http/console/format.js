// Numbers, durations and dates, as people read them.

import { locale, t } from "./i18n.js";

/** @type {Map<string, Intl.NumberFormat>} */
const formats = new Map();

/** @type {(value: number | bigint, options?: Intl.NumberFormatOptions) => string} */
function number(value, options) {
  const key = locale() + JSON.stringify(options);
  const format = formats.get(key) ?? new Intl.NumberFormat(locale(), options);
  formats.set(key, format);
  return format.format(value);
}

/** Every digit, in groups. @param {string | number | bigint} integer */
export const exact = (integer) => number(BigInt(integer));

/** An amount, never an ID: 12.3K. @param {number} amount */
export const rough = (amount) => number(amount, { notation: "compact", maximumSignificantDigits: 3 });

/** Only a share that is all used shows as 100%. @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return number(Math.floor(share * 1000) / 1000, { style: "percent", maximumFractionDigits: 1 });
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.floor(seconds);
  if (whole < 60) return t("seconds", { s: whole });
  if (whole < 3_600) return t("minutes", { m: Math.floor(whole / 60), s: whole % 60 });
  const minutes = Math.floor(whole / 60);
  if (whole < 86_400) return t("hours", { h: Math.floor(minutes / 60), m: minutes % 60 });
  return t("days", { d: rough(whole / 86_400) });
}

/** @param {number} part */
const two = (part) => String(part).padStart(2, "0");

/** The day in the browser's time zone, in an order that both languages read. @param {Date} date */
export const day = (date) => `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;

/** A moment in the browser's time zone. @param {string | number} when */
export function moment(when) {
  const date = new Date(when);
  if (Number.isNaN(date.getTime())) return String(when);
  return `${day(date)} ${[date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(":")}`;
}

/** An integer as typed or pasted, without the separators of its groups. @param {string} typed */
export const ungrouped = (typed) =>
  typed.normalize("NFKC").trim().replace(/(?<=\d)[, _](?=\d{3}(?!\d))/g, "");

/** @param {string} text */
export const isInteger = (text) => /^\d+$/.test(text);
