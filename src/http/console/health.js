// What every view shows first: the alerts, and the cards on this node and its store.

import { byId, h, update } from "./dom.js";
import { duration, exact, moment } from "./format.js";
import { bufferTone } from "./gauges.js";
import { t } from "./i18n.js";

/** @import { Status, Witness } from "./api.js" */

/**
 * @param {Status | null} status The latest that came.
 * @param {string | null} failure Why no later one did.
 */
export function draw(status, failure) {
  const stale = failure !== null && alert("bad", t("alert.stale"), failure);
  update(byId("alerts", HTMLElement), stale, ...(status ? alerts(status) : []));
  update(byId("summary", HTMLElement), ...(status ? cards(status, failure === null) : []));
}

/** @type {(tone: string, title: string, text: string | null) => HTMLElement} */
const alert = (tone, title, text) =>
  h("p", { class: `alert ${tone}` }, h("strong", {}, title), " ", text);

/** @param {Status} status */
function alerts({ store, lanes }) {
  const witnesses = (lanes.length > 0 ? lanes : [store]).flatMap(({ witness }) => witness ?? []);
  const isAllDown = !store.up && lanes.every((lane) => !lane.up);
  const downLanes = isAllDown ? [] : lanes.filter((lane) => !lane.up);
  return [
    isAllDown && alert("bad", t(lanes.length > 1 ? "alert.lanesDown" : "alert.storeDown"), store.last_error),
    ...downLanes.map((lane) => {
      const text = t(lane === lanes[0] ? "alert.firstLaneDown" : "alert.laneDown", { url: lane.url });
      return alert("warn", text, lane.last_error);
    }),
    ...witnesses.map(({ url, up, error }) => !up && alert("bad", t("alert.witnessDown", { url }), error)),
  ];
}

/** @type {(title: string, value: string, tone: string, note: string) => HTMLElement} */
function card(title, value, tone, note) {
  const figure = h("dd", {}, h("strong", { class: tone }, value), h("small", {}, note));
  return h("div", {}, h("dt", {}, title), figure);
}

/** @type {(witness: Witness, isFresh: boolean) => [string, string]} */
function witnessState({ up, paired, repairing }, isFresh) {
  if (!isFresh) return [t("unknown"), "muted"];
  if (!up) return [t("down"), "bad"];
  if (!paired) return [t("witness.unpaired"), "warn"];
  return repairing ? [t("witness.repairing"), "warn"] : [t("up"), "good"];
}

/** @type {(status: Status, isFresh: boolean) => [string, string]} */
function storeState({ store, lanes }, isFresh) {
  if (!isFresh) return [t("unknown"), "muted"];
  const up = lanes.filter((lane) => lane.up).length;
  if (up > 0 && up < lanes.length) return [t("lanes.up", { up, all: lanes.length }), "warn"];
  return store.up ? [t("up"), "good"] : [t("down"), "bad"];
}

/** @type {(status: Status, isFresh: boolean) => HTMLElement[]} */
function cards(status, isFresh) {
  const { node, version, token, store, lanes, tags } = status;
  const others = lanes.slice(1);
  const rewinds = others.reduce((sum, lane) => sum + lane.rewinds, store.rewinds);
  const rewindNote = store.last_rewind
    ? t("rewinds.last", { time: moment(store.last_rewind) })
    : t(rewinds > 0 ? "rewinds.some" : "rewinds.none");
  const seconds = tags[0]?.seconds_left ?? null;
  return [
    card(t("store"), ...storeState(status, isFresh), store.url),
    store.witness
      ? card(t("witness"), ...witnessState(store.witness, isFresh), store.witness.url)
      : card(t("rewinds"), exact(rewinds), rewinds > 0 ? "warn" : "", rewindNote),
    seconds === null
      ? card(t("shortest"), "–", "muted", t("shortest.none"))
      : card(t("shortest"), duration(seconds), bufferTone(seconds), tags[0].name),
    isFresh
      ? card(t("thisNode"), node.slice(0, 8), "", `idmint ${version} · ${token.name}`)
      : card(t("thisNode"), t("down"), "bad", node.slice(0, 8)),
  ];
}
