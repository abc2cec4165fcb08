// A tag's history, newest first.

import * as api from "./api.js";
import { openForm } from "./dialog.js";
import { h } from "./dom.js";
import { exact, isInteger, moment } from "./format.js";
import { lookUp, t } from "./i18n.js";

const ID_FIELDS = ["start", "limit", "counter", "advanced_to"];

/** @param {string} name */
export function showHistory(name) {
  const list = h("ol", { id: "history" });
  let cursor = "";
  const loadPage = async () => {
    const { changes, next } = await api.history(name, cursor);
    list.append(...changes.map(entry));
    if (!list.hasChildNodes()) list.append(h("li", { class: "muted" }, t("history.none")));
    cursor = next ?? "";
    send.hidden = next === null;
    return false;
  };
  const { send, fail } = openForm({
    title: t("history.title", { name }),
    body: [list],
    action: t("history.older"),
    dismiss: t("close"),
    submit: loadPage,
  });
  send.hidden = true;
  loadPage().catch(fail);
}

/** @param {api.Change} change */
function entry({ time, actor, action, old, new: now }) {
  const lines = Object.keys(now)
    .filter((field) => field !== "retired")
    .map((field) => {
      const before = old && field in old ? [h("bdi", {}, shown(field, old[field])), " → "] : [];
      const label = lookUp(`field.${field}`) ?? field;
      return h("div", {}, `${label}: `, ...before, h("bdi", {}, shown(field, now[field])));
    });
  const what = h("strong", {}, lookUp(`action.${action}`) ?? action);
  return h("li", {}, what, h("small", {}, moment(time), " · ", h("bdi", {}, actor)), ...lines);
}

/** @type {(field: string, value: unknown) => string} */
function shown(field, value) {
  if (value === null) return t("unset");
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return ID_FIELDS.includes(field) && isInteger(text) ? exact(text) : text;
}
