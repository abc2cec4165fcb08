// The node's errors, in the page's language and with the page's labels.

import { Problem } from "./api.js";
import { h } from "./dom.js";
import { exact } from "./format.js";
import { locale, lookUp, t } from "./i18n.js";

/** @import { Key } from "./i18n.js" */

/**
 * The node's sentences that a form can provoke, each with its text and the field that it is about.
 * The node and this page are one binary, so they change together.
 *
 * @type {[RegExp, Key, string?][]}
 */
const SENTENCES = [
  [/^(?<field>\w+) must be (a whole number )?from (?<least>\d+) to (?<most>\d+)/, "error.range"],
  [/^to must be from (?<least>\d+) to the tag's limit, (?<most>\d+)/, "error.range", "to"],
  [/^scramble must .*from (?<least>\d+) to (?<most>\d+)/, "error.range", "scramble"],
  [/^description may have at most (?<most>\d+)/, "error.tooLong", "description"],
  [/^(?<field>name|description) .*\.(biz_tag|description)/, "error.leafColumn"],
  [/^the name /, "error.name", "name"],
  [/^the tag (".*" )?exists/, "error.exists", "name"],
  [/^".*" is too close to (the tag "(?<other>.*)"|another tag):/, "error.tooClose", "name"],
  [/^the (mode|layout|sections|format|reset|timezone|scramble) of .* never change/, "error.fixed", "name"],
  [/^the token .* among its tags/, "error.notYours", "name"],
  [/^format has no \{id\}/, "error.noId", "format"],
  [/^format's \{id\} is too narrow/, "error.narrow", "format"],
  [/^with reset, format must show the whole (?<period>\w+)/, "error.wholePeriod", "format"],
  [/^format /, "error.format", "format"],
  [/^year_starts /, "error.yearStarts", "year_starts"],
  [/^timezone must be an IANA name/, "error.zone", "timezone"],
  [/^timezone applies only/, "error.zoneNeedsDate", "timezone"],
  [/^fallback cannot go with/, "error.fallbackStyle", "fallback"],
  [/^fallback can only be (?<layout>[^:]+):/, "error.fallbackFixed", "fallback"],
  [/^limit must be below (?<most>\d+)/, "error.limitBelow", "limit"],
  [/^(with )?fallback .* below (?<most>\d+)/, "error.fallbackBound", "fallback"],
  [/^the id .* more than the (?<bits>\d+) bits of (?<layout>.*)/, "error.bits"],
  [/^the id /, "error.tooLarge"],
];

/** An error that the page itself has found in a field. */
export class FieldError extends Error {
  /** @param {string} field @param {string} text */
  constructor(field, text) {
    super(text);
    this.field = field;
  }
}

/**
 * What to tell the user, and beside which field. `original` is the node's own sentence, if that may
 * say more.
 *
 * @param {unknown} error
 * @returns {{text: string, field?: string, original?: string}}
 */
export function explain(error) {
  if (error instanceof FieldError) return { text: error.message, field: error.field };
  if (!(error instanceof Problem)) return { text: error instanceof Error ? error.message : String(error) };
  for (const [pattern, key, known] of SENTENCES) {
    const found = pattern.exec(error.message);
    if (!found) continue;
    const { field = known ?? "", least = "0", most = "0", ...rest } = found.groups ?? {};
    const label = lookUp(field === "to" ? "advance.to" : `field.${field}`) ?? field;
    const text = t(key, { ...rest, label, least: exact(least), most: exact(most) });
    const saysMore = ["error.format", "error.fixed", "error.leafColumn", "error.tooClose"].includes(key);
    return { text, field, original: saysMore ? error.message : undefined };
  }
  if (locale() === "en") return { text: error.message };
  return { text: lookUp(`code.${error.code}`) ?? t("code.other"), original: error.message };
}

/** The same, as one line. @param {unknown} error */
export const errorText = (error) => explain(error).text;

/** The same, with the node's own sentence folded away. @param {unknown} error */
export function errorNodes(error) {
  const { text, original } = explain(error);
  if (!original) return [text];
  const summary = h("summary", {}, t("error.original"));
  return [text, h("details", { open: locale() === "en" }, summary, h("span", { lang: "en" }, original))];
}
