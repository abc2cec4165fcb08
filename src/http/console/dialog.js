// Modal forms. The browser keeps the focus inside one, closes it on Escape, and gives the focus
// back. They lie outside all that polling redraws.

import { byId, h, update } from "./dom.js";
import { errorNodes, errorText, explain } from "./errors.js";
import { t } from "./i18n.js";

const NOTICE_MS = 5_000;
let noticeTimer = 0;
let opened = 0;

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {Node[]} body
 * @property {string} action The text of the button that submits.
 * @property {string} [dismiss] The text of the button that closes.
 * @property {boolean} [confirms] Starts on Cancel, so that one Enter too many does no harm.
 * @property {() => Promise<boolean>} submit Whether to close. What it throws is shown in the form.
 */

/** @param {Form} form */
export function openForm({ title, body, action, dismiss = t("cancel"), confirms = false, submit }) {
  const id = `dialog-${++opened}`;
  const content = h("div", { id: `${id}-body`, class: "dialog-body" }, ...body);
  const failure = h("div", { id: `${id}-error`, class: "alert", role: "alert" });
  const cancel = h("button", { type: "button", autofocus: confirms }, dismiss);
  const send = h("button", { class: confirms ? "danger" : "primary" }, action);
  const heading = h("h2", { id }, title);
  const form = h("form", {}, heading, content, failure, h("footer", {}, cancel, send));
  const asAlert = confirms ? { role: "alertdialog", "aria-describedby": content.id } : {};
  const dialog = h("dialog", { "aria-labelledby": id, ...asAlert }, form);

  /** @param {unknown} error */
  const fail = (error) => {
    if (!dialog.open) return notify(errorText(error));
    const control = form.elements.namedItem(explain(error).field ?? "");
    if (control instanceof HTMLElement && control.checkVisibility()) {
      control.after(failure);
      control.ariaInvalid = "true";
      control.setAttribute("aria-errormessage", failure.id);
    }
    update(failure, ...errorNodes(error));
    failure.scrollIntoView({ block: "nearest" });
  };
  const clearFailure = () => {
    update(failure);
    content.after(failure);
    for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  };
  // The second click of a double click may land on a form that the first has opened.
  dialog.addEventListener("click", (event) => confirms && event.detail > 1 && event.preventDefault());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (send.ariaDisabled === "true") return;
    send.ariaDisabled = "true";
    clearFailure();
    try {
      if (await submit()) dialog.close();
    } catch (error) {
      fail(error);
    }
    send.ariaDisabled = "false";
  });
  cancel.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  // A body that scrolls would take the focus before its first field.
  content.querySelector("input")?.focus();
  return { dialog, content, send, fail };
}

export function closeForms() {
  for (const dialog of [...document.querySelectorAll("dialog")].reverse()) dialog.close();
}

/** Says for a moment what has happened. @param {string} text */
export function notify(text) {
  const notice = byId("notice", HTMLElement);
  update(notice, text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => update(notice), NOTICE_MS);
}
