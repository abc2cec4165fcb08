// The keys of an exact sequence: listing, finding, advancing and importing them.

import * as api from "./api.js";
import { notify, openForm } from "./dialog.js";
import { h, row, tableParts, update } from "./dom.js";
import { FieldError } from "./errors.js";
import { labelled } from "./fields.js";
import { exact, isInteger, ungrouped } from "./format.js";
import { t } from "./i18n.js";
import { confirm } from "./tag-actions.js";

/** @type {(tag: api.Tag, mayChange: boolean) => void} */
export function showKeys({ name, reset }, mayChange) {
  const key = h("input", { name: "key", autocomplete: "off", spellcheck: "false" });
  const date = h("input", { name: "date", type: "date" });
  const table = h("table", { id: "keys" });
  /** @type {api.KeyState[]} */
  let shown = [];
  let cursor = "";

  /** @type {(keys: api.KeyState[], next: string | null) => void} */
  const show = (keys, next) => {
    [shown, cursor] = [keys, next ?? ""];
    more.hidden = next === null;
    update(table, ...tableParts(columns(), shown.map(keyRow), t("keys.none")));
  };
  /** @param {api.KeyState[]} earlier */
  const loadPage = async (earlier) => {
    const { keys, next } = await api.keys(name, earlier.length > 0 ? cursor : "");
    show([...earlier, ...keys], next);
  };
  const find = async () => {
    if (key.value === "") await loadPage([]);
    else show([await api.readKey(name, key.value, date.value)], null);
    return false;
  };
  const refresh = () => find().catch(form.fail);

  const more = button("keys.more", () => loadPage(shown).catch(form.fail));
  more.hidden = true;
  const changes = [
    button("advance", () => advance(name, key.value, date.value, refresh)),
    button("keys.import", () => importFile(name, refresh)),
  ];
  const fields = [labelled(key, t("field.key"), t("hint.key")), reset && labelled(date, t("field.date"), t("hint.date"))];
  const form = openForm({
    title: t("keys.title", { name }),
    body: [h("div", { class: "fields" }, ...fields), h("p", {}, ...(mayChange ? changes : [])), table, more],
    action: t("keys.find"),
    dismiss: t("close"),
    submit: find,
  });
  refresh();
}

/** @type {(text: "advance" | "keys.more" | "keys.import", act: () => void) => HTMLButtonElement} */
function button(text, act) {
  const element = h("button", { type: "button", class: "link", "data-keys": text }, t(text));
  element.addEventListener("click", act);
  return element;
}

const columns = () => [t("field.key"), t("field.period"), t("keys.last"), t("keys.next")].map((title) => ({ title }));

/** @param {api.KeyState} state */
function keyRow({ key, period, last, next }) {
  const cells = [h("bdi", {}, key), period, last && exact(last), next ? exact(next) : t("keys.exhausted")];
  return row(columns(), cells, { "data-key": `${period} ${key}` });
}

/** @type {(name: string, key: string, date: string, done: () => void) => void} */
function advance(name, key, date, done) {
  const input = h("input", { name: "to", required: true, inputmode: "numeric", autocomplete: "off" });
  const form = openForm({
    title: t("advance.title", { name: key || name }),
    body: [labelled(input, t("advance.to"))],
    action: t("continue"),
    async submit() {
      const to = ungrouped(input.value);
      if (!isInteger(to)) throw new FieldError("to", t("advance.notInteger"));
      const { next } = await api.readKey(name, key, date);
      const title = t("advance.confirm", { name: key || name, to: exact(to) });
      const lines = [...(next ? [t("counter.at", { counter: exact(next) })] : []), t("keys.warning")];
      confirm(form, { title, lines, action: t("advance") }, () => api.advanceKey(name, key, date, to).then(done));
      return false;
    },
  });
}

/** @type {(name: string, done: () => void) => void} */
function importFile(name, done) {
  const input = h("input", { name: "file", type: "file", required: true, accept: ".csv,.tsv,.txt" });
  const form = openForm({
    title: t("keys.import.title", { name }),
    body: [labelled(input, t("field.file"), t("hint.file"))],
    action: t("continue"),
    async submit() {
      const file = input.files?.[0];
      if (!file) return false;
      /** @param {{rows: number, raised: number}} outcome */
      const counts = ({ rows, raised }) => ({ rows: exact(rows), raised: exact(raised) });
      const title = t("keys.import.confirm", counts(await api.importKeys(name, file, true)));
      confirm(form, { title, lines: [t("keys.warning")], action: t("keys.import") }, async () => {
        notify(t("keys.import.done", counts(await api.importKeys(name, file, false))));
        done();
      });
      return false;
    },
  });
}
