// The ID decoder. The node decodes, since it has the layouts.

import * as api from "./api.js";
import { byId, h, update } from "./dom.js";
import { errorText } from "./errors.js";
import { moment, ungrouped } from "./format.js";
import { t } from "./i18n.js";

const DEFAULT_LAYOUT = "twitter";

const input = byId("decode-id", HTMLInputElement);
const layout = byId("decode-layout", HTMLSelectElement);
const form = byId("decode", HTMLFormElement);

/** @type {api.Decoded | null} */
let decoded = null;
/** Counts the questions, so that a late answer to an earlier one is dropped. */
let asked = 0;

/** @param {string[]} names */
export function setLayouts(names) {
  const options = names.map((name) =>
    h("option", { "data-key": name, selected: name === DEFAULT_LAYOUT }, name),
  );
  update(layout, ...options);
}

export function draw() {
  update(byId("decoded", HTMLElement), decoded && parts(decoded));
}

/** @param {api.Decoded} id */
function parts({ id, layout, time, unix_ms, fields }) {
  const pairs = [
    ["ID", id],
    [t("field.layout"), layout],
    [t("decode.utc"), time ?? "–"],
    [t("decode.local"), time ? moment(time) : "–"],
    [t("decode.unix"), unix_ms],
    ...Object.entries(fields),
  ];
  const items = pairs.flatMap(([name, value]) => [
    h("dt", {}, String(name)),
    h("dd", { class: "mono" }, String(value)),
  ]);
  return h("dl", {}, ...items);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const question = ++asked;
  const id = ungrouped(input.value);
  const answer = /^\d+$/.test(id) ? await api.decode(id, layout.value).catch(errorText) : t("decode.notId");
  if (question !== asked) return;
  decoded = typeof answer === "string" ? null : answer;
  update(byId("decode-error", HTMLElement), typeof answer === "string" && answer);
  draw();
});

layout.addEventListener("change", () => {
  if (input.value) form.requestSubmit();
});
