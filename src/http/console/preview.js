// The numbers that a form's fields would give. The node makes them up, and consumes nothing.

import * as api from "./api.js";
import { h, update } from "./dom.js";
import { errorNodes } from "./errors.js";
import { exact } from "./format.js";
import { t } from "./i18n.js";

const TYPING_PAUSE_MS = 250;

/**
 * A box that follows the inputs in `form`, and shows only for a tag with business numbers.
 *
 * @param {HTMLElement} form
 * @param {() => api.Definition} fields
 */
export function preview(form, fields) {
  const box = h("div", { id: "preview", class: "field wide", role: "status", hidden: true });
  let [timer, asked] = [0, 0];
  const refresh = async () => {
    const [tag, question] = [fields(), ++asked];
    const isPlain = !tag.format && !tag.reset && !tag.scramble;
    const answer = isPlain ? [] : await api.preview(tag).catch(errorNodes);
    if (question !== asked) return;
    box.hidden = isPlain;
    if (Array.isArray(answer)) return update(box, h("small", { class: "bad" }, ...answer));
    const examples = answer.examples.map((example) => h("div", { class: "mono" }, example));
    const limit = answer.limit && t("preview.limit", { limit: exact(answer.limit) });
    const notes = [t("preview"), limit, tag.scramble && t("preview.key")].filter(Boolean);
    update(box, ...examples, h("small", {}, notes.join(" ")));
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_PAUSE_MS);
  });
  refresh();
  return box;
}
