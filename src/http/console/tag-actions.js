// The forms that change tags. Each calls `done` once the node has made the change.

import * as api from "./api.js";
import { notify, openForm } from "./dialog.js";
import { h } from "./dom.js";
import { FieldError } from "./errors.js";
import { labelled, tagFields } from "./fields.js";
import { exact, isInteger, ungrouped } from "./format.js";
import { t } from "./i18n.js";

/** @typedef {(name: string) => void} Done */

/** @type {(layouts: string[], done: Done) => void} */
export function register(layouts, done) {
  const { element, changes } = tagFields({}, layouts, null);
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

/** The node keeps each field of a retired tag. @type {(name: string, done: Done) => void} */
export function revive(name, done) {
  const { send } = openForm({
    title: t("revive.title", { name }),
    body: [h("p", {}, t("revive.note"))],
    action: t("revive"),
    async submit() {
      await api.register({ name });
      notify(t("register.done", { name }));
      done(name);
      return true;
    },
  });
  send.focus();
}

/** @type {(row: api.Tag, layouts: string[], done: Done) => Promise<void>} */
export async function edit({ name, buffer }, layouts, done) {
  /** @type {ReturnType<typeof tagFields> | undefined} */
  let fields;
  // It opens before the tag has come, so that a slow store cannot make it pop up later.
  const form = openForm({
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
      const question = await questionAbout(name, changes);
      if (question) confirm(form, question, save);
      else await save();
      return !question;
    },
  });
  try {
    const tag = await api.show(name);
    fields = tagFields(tag, layouts, buffer?.next_id ?? (tag.counter ? String(tag.counter) : null));
    form.content.replaceChildren(fields.element);
    const first = form.content.querySelector("input:enabled");
    if (first instanceof HTMLElement) first.focus();
  } catch (error) {
    form.content.replaceChildren();
    form.fail(error);
  }
}

/** @typedef {{title: string, lines: string[], action: string}} Question */

/** @type {(name: string, to: string, counter: string | null) => Question} */
const advanceQuestion = (name, to, counter) => ({
  title: t("advance.confirm", { name, to: exact(to) }),
  lines: [...(counter === null ? [] : [t("counter.at", { counter: exact(counter) })]), t("advance.warning")],
  action: t("advance"),
});

/**
 * What to ask before changes that make the tag jump or stop. Null for any others.
 *
 * @type {(name: string, changes: api.Definition) => Promise<Question | null>}
 */
async function questionAbout(name, changes) {
  const [start, limit] = [String(changes.start), String(changes.limit)];
  if (!isInteger(start) && !isInteger(limit)) return null;
  // The counter has moved on since the form opened.
  const tag = await api.show(name);
  const counter = String(tag.counter);
  // A start below the counter still skips what nodes have in their buffers.
  if (isInteger(start) && BigInt(start) > BigInt(String(tag.start))) return advanceQuestion(name, start, counter);
  if (!isInteger(limit) || BigInt(limit) >= BigInt(counter)) return null;
  return {
    title: t("limit.confirm", { name, limit: exact(limit) }),
    lines: [t("counter.at", { counter: exact(counter) }), t("limit.warning")],
    action: t("save"),
  };
}

/** @type {(tag: api.Tag, done: Done) => void} */
export function advance({ name, counter }, done) {
  const input = h("input", { name: "to", required: true, inputmode: "numeric", autocomplete: "off" });
  const hint = counter === null ? undefined : t("advance.hint", { counter: exact(counter) });
  const form = openForm({
    title: t("advance.title", { name }),
    body: [labelled(input, t("advance.to"), hint)],
    action: t("continue"),
    async submit() {
      const to = ungrouped(input.value);
      if (!isInteger(to)) throw new FieldError("to", t("advance.notInteger"));
      confirm(form, advanceQuestion(name, to, counter), async () => {
        const advanced = await api.advance(name, to);
        notify(t("advance.done", { name, counter: exact(String(advanced.counter)) }));
        done(name);
      });
      return false;
    },
  });
}

/**
 * Asks on top of `form`, to which Cancel leads back. So does an error, which belongs beside a field.
 *
 * @type {(form: ReturnType<typeof openForm>, question: Question, change: () => Promise<void>) => void}
 */
export function confirm(form, { title, lines, action }, change) {
  const { dialog } = openForm({
    title,
    body: lines.map((line) => h("p", {}, line)),
    action,
    confirms: true,
    async submit() {
      // It closes before `form`, for the focus to find its way back to the table.
      await change()
        .finally(() => dialog.close())
        .then(() => form.dialog.close(), form.fail);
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
