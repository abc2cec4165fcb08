// The table of tags. The node searches and pages, so the page holds only the rows that it shows.

import * as api from "./api.js";
import { byId, tableParts, update } from "./dom.js";
import { errorNodes } from "./errors.js";
import { exact } from "./format.js";
import { showHistory } from "./history.js";
import { t } from "./i18n.js";
import { showKeys } from "./keys.js";
import { Poller } from "./poll.js";
import * as rates from "./rates.js";
import * as actions from "./tag-actions.js";
import { tagColumns, tagRow } from "./tag-row.js";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 200;

const table = byId("tags-table", HTMLTableElement);
const search = byId("search", HTMLInputElement);
const retired = byId("retired", HTMLInputElement);
const pageInput = byId("page", HTMLInputElement);
const previous = byId("previous", HTMLButtonElement);
const next = byId("next", HTMLButtonElement);
const register = byId("register", HTMLElement);
const failure = byId("tags-error", HTMLElement);

// The URL keeps the search and the page, so that a reload or a link finds them again.
const inUrl = new URLSearchParams(location.search);
search.value = inUrl.get("search") ?? "";
retired.checked = inUrl.has("retired");
/** The page that is asked for, from 1. */
let page = Math.min(1_000_000, Math.max(1, parseInt(inUrl.get("page") ?? "") || 1));
pageInput.value = String(page);
/** @type {(api.Overview & {offset: number}) | null} */
let shown = null;
/** @type {string[]} */
let layouts = [];
let mayChange = false;
let typingTimer = 0;

const pageCount = () => Math.max(1, Math.ceil((shown?.total ?? 0) / PAGE_SIZE));

export const poller = new Poller(
  async () => {
    const offset = (page - 1) * PAGE_SIZE;
    const query = { search: search.value.trim(), retired: retired.checked };
    return { offset, ...(await api.overview({ ...query, offset, limit: PAGE_SIZE })) };
  },
  (overview) => {
    if (!overview.stored) overview.tags.forEach(keepHighestCounter);
    shown = overview;
    rates.record(overview.tags);
    update(failure);
    if (page > pageCount()) turnTo(page);
    else draw();
  },
  (error) => update(failure, ...errorNodes(error)),
);

/** Without the store, a node knows only of its own reservations. @param {api.Tag} tag */
function keepHighestCounter(tag) {
  const earlier = shown?.tags.find(({ name }) => name === tag.name)?.counter;
  if (earlier && !tag.reset && BigInt(earlier) > BigInt(tag.counter ?? 0)) tag.counter = earlier;
}

/** @param {api.Status} status */
export function setStatus(status) {
  layouts = status.layouts;
  mayChange = status.token.role === "admin";
  draw();
}

export function clear() {
  [shown, mayChange] = [null, false];
  rates.forget();
  draw();
}

export function draw() {
  const { tags = [], total = 0, offset = 0, stored = true } = shown ?? {};
  const columns = tagColumns(stored);
  const rows = tags.map((tag) => tagRow(columns, tag, mayChange));
  register.hidden = !mayChange;
  const empty = t(!shown ? "loading" : search.value.trim() ? "tags.noMatch" : "tags.none");
  const hadFocus = table.contains(document.activeElement);
  update(table, ...tableParts(columns, rows, empty));
  // The focused row may be gone, as after retiring its tag.
  if (hadFocus && !table.contains(document.activeElement)) search.focus({ preventScroll: true });

  const range = { from: exact(offset + 1), to: exact(offset + tags.length), total: exact(total) };
  update(byId("range", HTMLElement), tags.length > 0 && t("tags.range", range));
  update(byId("pages", HTMLElement), t("page.of", { pages: exact(pageCount()) }));
  // Not `disabled`, which would drop the focus on reaching the last page.
  previous.ariaDisabled = String(page <= 1);
  next.ariaDisabled = String(page >= pageCount());
}

/** @param {number} wanted */
function turnTo(wanted) {
  page = Math.min(pageCount(), Math.max(1, Math.floor(wanted) || 1));
  pageInput.value = String(page);
  const url = new URL(location.href);
  const kept = { search: search.value, retired: retired.checked ? "1" : "", page: page > 1 ? String(page) : "" };
  url.search = String(new URLSearchParams(Object.entries(kept).filter(([, value]) => value)));
  history.replaceState(null, "", url);
  poller.refresh();
}

/** A new tag could be on any page, so search for it unless there is only one. @param {string} name */
function reveal(name) {
  if (search.value || pageCount() > 1) search.value = name;
  turnTo(1);
}

search.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => turnTo(1), TYPING_PAUSE_MS);
});
retired.addEventListener("change", () => turnTo(1));
pageInput.addEventListener("change", () => turnTo(pageInput.valueAsNumber));
previous.addEventListener("click", () => turnTo(page - 1));
next.addEventListener("click", () => turnTo(page + 1));
register.addEventListener("click", () => actions.register(layouts, reveal));

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !search.offsetParent) return;
  event.preventDefault();
  search.focus();
  search.select();
});

table.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const tag = shown?.tags.find(({ name }) => name === target.closest("tr")?.dataset.key);
  if (!tag) return;
  const done = () => poller.refresh();
  const { name } = tag;
  switch (target.dataset.action) {
    case "edit":
      return actions.edit(tag, layouts, done);
    case "advance":
      return actions.advance(tag, done);
    case "retire":
      return actions.retire(name, done);
    case "revive":
      return actions.revive(name, done);
    case "keys":
      return showKeys(tag, mayChange);
    case "history":
      return showHistory(name);
  }
});
