// The forms that change tags. Each calls `done` once the node has made the change.

import * as api from "./api.js";
import { notify, openForm } from "./dialog.js";
import { h } from "./dom.js";
import { labelled, tagFields } from "./fields.js";
import { exact, ungrouped } from "./format.js";
import { t } from "./i18n.js";

/** @typedef {(name: string) => void} Done */

/** @param {string} text */
const isInteger = (text) => /^\d+$/.test(text);

/** @type {(preset: api.Definition, layouts: string[], done: Done) => void} */
export function register(preset, layouts, done) {
  const { element, changes } = tagFields(preset, layouts, true);
  openForm({
    title: t("register"),
    body: [element],
    action: t("register.submit"),
    async submit() {
      const name = String((await api.register(changes())).name);
      notify(t("register.done", { name }));
      done(name);
      return true;
    },
  });
}

/** @type {(name: string, layouts: string[], done: Done) => Promise<void>} */
export async function edit(name, layouts, done) {
  /** @type {api.Definition} */
  let tag = {};
  /** @type {ReturnType<typeof tagFields> | undefined} */
  let fields;
  // It opens before the tag has come, so that a slow store cannot make it pop up later.
  const { dialog, content, fail } = openForm({
    title: t("edit.title", { name }),
    body: [h("p", { class: "muted" }, t("loading"))],
    action: t("save"),
    async submit() {
      const changes = fields?.changes() ?? {};
      if (Object.keys(changes).length === 0) return true;
      const save = async () => {
        await api.patch(name, changes);
        notify(t("edit.done", { name }));
        done(name);
      };
      // A start above the counter advances the tag just as much.
      const start = String(changes.start);
      const advances = isInteger(start) && BigInt(start) > BigInt(String(tag.counter ?? 0));
      if (advances) confirmAdvance(dialog, name, start, save);
      else await save();
      return !advances;
    },
  });
  try {
    tag = await api.show(name);
    fields = tagFields(tag, layouts, false);
    content.replaceChildren(fields.element);
    const first = content.querySelector("input:enabled");
    if (first instanceof HTMLElement) first.focus();
  } catch (error) {
    content.replaceChildren();
    fail(error);
  }
}

/** @type {(tag: api.Tag, done: Done) => void} */
export function advance({ name, counter }, done) {
  const input = h("input", { name: "to", required: true, inputmode: "numeric", autocomplete: "off" });
  const hint = counter === null ? undefined : t("advance.hint", { counter: exact(counter) });
  const { dialog } = openForm({
    title: t("advance.title", { name }),
    body: [labelled(input, t("advance.to"), hint)],
    action: t("continue"),
    async submit() {
      const to = ungrouped(input.value);
      if (!isInteger(to)) throw new Error(t("advance.notInteger"));
      confirmAdvance(dialog, name, to, async () => {
        const advanced = await api.advance(name, to);
        notify(t("advance.done", { name, counter: exact(String(advanced.counter)) }));
        done(name);
      });
      return false;
    },
  });
}

/**
 * Asks on top of `form`, to which Cancel leads back.
 *
 * @type {(form: HTMLDialogElement, name: string, to: string, change: () => Promise<void>) => void}
 */
function confirmAdvance(form, name, to, change) {
  const { dialog } = openForm({
    title: t("advance.confirm", { name, to: exact(to) }),
    body: [h("p", {}, t("advance.warning"))],
    action: t("advance"),
    confirms: true,
    async submit() {
      await change();
      // In this order, for the focus to find its way back to the table.
      dialog.close();
      form.close();
      return true;
    },
  });
}

/** @type {(name: string, done: Done) => void} */
export function retire(name, done) {
  openForm({
    title: t("retire.confirm", { name }),
    body: [h("p", {}, t("retire.warning"))],
    action: t("retire"),
    confirms: true,
    async submit() {
      await api.retire(name);
      notify(t("retire.done", { name }));
      done(name);
      return true;
    },
  });
}
