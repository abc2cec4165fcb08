// A tag's fields, and the form made from them. A new field needs a row in FIELDS, and in each
// language the texts `field.NAME` and, if it has a hint, `hint.NAME`.

import { h } from "./dom.js";
import { isInteger, ungrouped } from "./format.js";
import { lookUp, t } from "./i18n.js";
import { preview } from "./preview.js";

/** @import { Definition } from "./api.js" */
/** @typedef {HTMLInputElement | HTMLSelectElement} Control */
/**
 * @typedef {object} Field
 * @property {string} name As the API spells it.
 * @property {"text" | "integer" | "flag" | "choice" | "layout"} kind
 * @property {string[]} [modes] Those to which it applies, if not all.
 * @property {boolean} [fixed] It cannot change after registration.
 * @property {boolean} [required] It cannot be left empty.
 * @property {string[]} [choices] Each is shown as the text `NAME.CHOICE`, if there is one.
 * @property {boolean} [wide]
 */

const MODES = ["segment", "snowflake", "sequence"];
// An exact sequence counts as a mode of its own here.
const COUNTING = ["segment", "sequence", "exact"];
const RESERVING = ["segment", "sequence"];
const FORMATTED = ["segment", "snowflake", "exact"];
const RESETTING = ["segment", "exact"];
const PERIODS = ["day", "month", "year"];

/** @type {Field[]} */
const FIELDS = [
  { name: "name", kind: "text", fixed: true, required: true },
  { name: "mode", kind: "choice", choices: MODES, fixed: true, required: true },
  { name: "exact", kind: "flag", modes: ["sequence", "exact"], fixed: true, wide: true },
  { name: "description", kind: "text", wide: true },
  { name: "start", kind: "integer", modes: COUNTING },
  { name: "limit", kind: "integer", modes: COUNTING },
  { name: "step", kind: "integer", modes: RESERVING },
  { name: "max_step", kind: "integer", modes: RESERVING },
  { name: "max_count", kind: "integer" },
  { name: "layout", kind: "layout", modes: ["snowflake"], fixed: true },
  { name: "fallback", kind: "layout", modes: ["segment"] },
  { name: "sections", kind: "integer", modes: ["sequence"], fixed: true },
  { name: "format", kind: "text", modes: FORMATTED, fixed: true, wide: true },
  { name: "reset", kind: "choice", choices: PERIODS, modes: RESETTING, fixed: true },
  { name: "year_starts", kind: "text", modes: RESETTING, fixed: true },
  { name: "timezone", kind: "text", modes: FORMATTED, fixed: true },
  { name: "scramble", kind: "integer", modes: ["segment"], fixed: true },
  { name: "warm", kind: "flag" },
];

/**
 * The controls for a tag, and a function that reads what to send: for a new tag all that is filled
 * in, and otherwise only what the user changed, so that another's change to the rest is kept.
 *
 * @param {Definition} tag
 * @param {string[]} layouts
 * @param {string | null} nextId Where the preview begins, unless the start is above that.
 */
export function tagFields(tag, layouts, nextId) {
  const isNew = tag.name === undefined;
  const parts = FIELDS.map((field) => {
    const control = controlFor(field, tag[field.name] ?? null, layouts);
    control.disabled = Boolean(field.fixed) && !isNew;
    const hint = control.disabled ? t("hint.fixed") : lookUp(`hint.${field.name}`);
    const box = labelled(control, lookUp(`field.${field.name}`) ?? field.name, hint);
    box.classList.toggle("wide", Boolean(field.wide));
    return { field, control, box, before: isNew ? null : read(field, control) };
  });
  const element = h("div", { class: "fields" }, ...parts.map(({ box }) => box));

  const showThoseOfTheMode = () => {
    const [chosen, isExact] = parts
      .filter(({ field }) => ["mode", "exact"].includes(field.name))
      .map(({ field, control }) => read(field, control));
    const mode = chosen === "sequence" && isExact ? "exact" : String(chosen);
    for (const { field, box } of parts) box.hidden = field.modes?.includes(mode) === false;
  };
  showThoseOfTheMode();
  element.addEventListener("change", showThoseOfTheMode);

  /** @param {boolean} onlyChanged */
  const values = (onlyChanged) => {
    /** @type {Definition} */
    const found = {};
    for (const { field, control, box, before } of parts) {
      const value = read(field, control);
      if (!box.hidden && value !== (onlyChanged ? before : null)) found[field.name] = value;
    }
    return found;
  };
  const afterFormat = parts.find(({ field }) => field.name === "format")?.box;
  const fromNextId = () => {
    const all = values(false);
    const start = String(all.start);
    return nextId === null || (isInteger(start) && BigInt(start) > BigInt(nextId)) ? all : { ...all, start: nextId };
  };
  afterFormat?.after(preview(element, fromNextId));
  return { element, changes: () => values(true) };
}

/** @type {(control: Control, label: string, hint?: string) => HTMLElement} */
export function labelled(control, label, hint) {
  control.id = `field-${control.name}`;
  const small = hint ? h("small", { id: `${control.id}-hint` }, hint) : null;
  if (small) control.setAttribute("aria-describedby", small.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, small);
}

/** @type {(field: Field, value: Definition[string], layouts: string[]) => Control} */
function controlFor({ name, kind, required, choices = [] }, value, layouts) {
  const text = String(value instanceof Object ? value.digits : (value ?? ""));
  if (kind === "flag") return h("input", { name, type: "checkbox", checked: value === true });
  if (kind === "text" || kind === "integer") {
    // Not type="number", which rounds.
    const inputmode = kind === "integer" && "numeric";
    const attributes = { name, required, inputmode, autocomplete: "off", spellcheck: "false" };
    return h("input", { ...attributes, value: text });
  }
  // The tag's own value may be one that this node does not know.
  const all = new Set([...(required ? [] : [""]), ...(kind === "layout" ? layouts : choices)]);
  if (text) all.add(text);
  const options = [...all].map((choice) => {
    const shown = lookUp(`${name}.${choice || "unset"}`) ?? (choice || t("unset"));
    return h("option", { value: choice, selected: choice === text }, shown);
  });
  return h("select", { name }, ...options);
}

/** Null stands for the default. @type {(field: Field, control: Control) => Definition[string]} */
function read({ kind }, control) {
  if (kind === "flag") return control instanceof HTMLInputElement && control.checked;
  return (kind === "integer" ? ungrouped(control.value) : control.value) || null;
}
