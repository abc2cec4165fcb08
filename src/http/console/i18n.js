// The page's language.

import { en } from "./en.js";
import { zh } from "./zh.js";

/** @typedef {keyof typeof en} Key */

/** @type {Record<Key, string>} */
let words = en;

/** The locale in which numbers are written. */
export const locale = () => (words === zh ? "zh-Hans" : "en");

/**
 * The text for `key`, with each `{name}` in it replaced.
 *
 * @param {Key} key
 * @param {Record<string, string | number>} values
 */
export function t(key, values = {}) {
  return words[key].replace(/\{(\w+)\}/g, (whole, name) => String(values[name] ?? whole));
}

/** @type {(key: string) => key is Key} */
const isKey = (key) => Object.hasOwn(en, key);

/** The text for a key that is made from data, if there is one. @param {string} key */
export const lookUp = (key) => (isKey(key) ? t(key) : undefined);

/** Translates the page's fixed text. @param {string} choice Empty to follow the browser. */
export function setLanguage(choice) {
  const wanted = [choice, ...navigator.languages].find((tag) => /^(en|zh)\b/.test(tag));
  words = wanted?.startsWith("zh") ? zh : en;
  document.documentElement.lang = locale();
  for (const element of document.querySelectorAll("[data-text], [data-label]")) {
    if (!(element instanceof HTMLElement)) continue;
    const { text, label, placeholder } = element.dataset;
    if (text) element.textContent = lookUp(text) ?? text;
    if (label) element.setAttribute("aria-label", lookUp(label) ?? label);
    if (placeholder) element.setAttribute("placeholder", lookUp(placeholder) ?? placeholder);
  }
}
