// Language and theme. Each follows the browser until the user chooses.

import { byId } from "./dom.js";
import { setLanguage } from "./i18n.js";

/** @param {() => void} redraw Called when the language has changed. */
export function applyPreferences(redraw) {
  remembered("theme", (theme) => (document.documentElement.dataset.theme = theme));
  remembered("language", (language) => {
    setLanguage(language);
    redraw();
  });
}

/** @type {(id: string, apply: (choice: string) => void) => void} */
function remembered(id, apply) {
  const select = byId(id, HTMLSelectElement);
  const key = `idmint.${id}`;
  select.value = localStorage.getItem(key) ?? "";
  apply(select.value);
  select.addEventListener("change", () => {
    apply(select.value);
    localStorage.setItem(key, select.value);
  });
}
