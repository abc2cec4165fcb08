// Nodes, workers, section owners and stores. Only the list of nodes needs the store, so it has a
// poller of its own: waiting for it holds up nothing else.

import * as api from "./api.js";
import { byId, h, row, tableParts, update } from "./dom.js";
import { errorText } from "./errors.js";
import { duration, exact, moment } from "./format.js";
import { bar } from "./gauges.js";
import { t } from "./i18n.js";
import { Poller } from "./poll.js";

/** @import { Child } from "./dom.js" */
/** @import { Key } from "./i18n.js" */

/** Long enough for a node to have missed several heartbeats. */
const SILENT_SECONDS = 3;
const PAUSE_MS = 1_000;

/** @type {api.Status | null} */
let status = null;
/** Whether this node still answers. */
let isFresh = true;
/** @type {api.Member[] | null} */
let members = null;
/** @type {string | null} */
let failure = null;

export const poller = new Poller(
  api.nodes,
  ({ nodes }) => {
    [members, failure] = [nodes, null];
    draw(status, isFresh);
  },
  (error) => {
    [members, failure] = [null, errorText(error)];
    draw(status, isFresh);
  },
  PAUSE_MS,
);

/** @type {(latest: api.Status | null, answers: boolean) => void} */
export function draw(latest, answers) {
  [status, isFresh] = [latest, answers];
  const panels = status ? [nodes(status), workers(status), sections(status), stores(status)] : [];
  update(byId("cluster-view", HTMLElement), ...panels);
}

/** @type {(title: Key, columns: Key[], rows: (Child | Child[])[][], empty: string) => HTMLElement} */
function panel(title, columnTitles, rows, empty) {
  const columns = columnTitles.map((key) => ({ title: t(key) }));
  const parts = tableParts(columns, rows.map((cells) => row(columns, cells)), empty);
  const table = h("table", { "aria-label": t(title) }, ...parts);
  return h("section", { id: title, class: "panel" }, h("h2", {}, t(title)), table);
}

const thisNode = () => h("span", { class: "badge good" }, t("thisNode"));

/** @param {boolean} isUp */
function state(isUp) {
  if (!isFresh) return h("span", { class: "badge muted" }, t("unknown"));
  return h("span", { class: isUp ? "badge good" : "badge bad" }, t(isUp ? "up" : "down"));
}

/** @param {api.Member} member */
function address({ host, port }) {
  if (port === null) return t("embedded", { host });
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** @param {api.Status} status */
function nodes({ node }) {
  const rows = (members ?? []).map((member) => [
    [h("span", { class: "mono" }, member.token.slice(0, 8)), " ", member.token === node && thisNode()],
    state(member.seconds_silent < SILENT_SECONDS),
    address(member),
    member.version,
    moment(member.started),
    t("ago", { time: duration(member.seconds_silent) }),
    member.workers.map(({ layout, worker }) => h("div", {}, `${layout}: ${worker}`)),
  ]);
  const empty = failure === null ? t("loading") : t("nodes.failed", { detail: failure });
  /** @type {Key[]} */
  const columns = ["node", "state", "address", "version", "started", "heartbeat", "workers"];
  return panel("nodes", columns, rows, empty);
}

/** @param {api.Status} status */
function workers({ leases }) {
  const rows = leases.map((lease) => [
    lease.layout,
    lease.worker === null ? null : String(lease.worker),
    lease.until && moment(lease.until),
    lease.seconds_left === null ? null : duration(lease.seconds_left),
    lease.error && h("span", { class: "bad" }, lease.error),
  ]);
  /** @type {Key[]} */
  const columns = ["field.layout", "worker", "reservedUntil", "timeLeft", "lastError"];
  return panel("leases", columns, rows, t("leases.none"));
}

/** @param {api.Status} status */
function sections({ sequences }) {
  const rows = sequences.tags.flatMap((tag) =>
    tag.owners.map(({ url, sections: held }) => {
      const share = `${exact(held)} / ${exact(tag.sections)}`;
      const picture = bar(held / tag.sections, share, url === null ? "warn" : "");
      return [
        tag.name,
        url === null
          ? h("span", { class: "warn" }, t("noOwner"))
          : [url, " ", url === sequences.url && thisNode()],
        h("div", { class: "gauge" }, picture, share),
      ];
    }),
  );
  const section = panel("owners", ["column.tag", "owner", "field.sections"], rows, t("owners.none"));
  if (sequences.tags.length >= api.STATUS_LIMIT) {
    section.append(h("p", { class: "note muted" }, t("owners.first", { count: api.STATUS_LIMIT })));
  }
  return section;
}

/** @param {api.Status} status */
function stores({ store, lanes }) {
  /** @type {(health: api.Health, role: string, notes?: Child[]) => (Child | Child[])[]} */
  const cells = ({ url, up, rewinds, last_error }, role, notes = []) => [
    [role, ...notes],
    url,
    state(up),
    exact(rewinds),
    last_error,
  ];
  const notes = [
    store.id && h("small", {}, store.id),
    h("small", {}, t("clockLead", { ms: exact(store.clock_lead_ms) })),
  ];
  // The first lane is the store.
  const rows = lanes.map((lane, index) =>
    cells(lane, t("lane", { offset: lane.offset, stride: lane.stride }), index === 0 ? notes : []),
  );
  if (rows.length === 0) rows.push(cells(store, t("store"), notes));
  return panel("stores", ["role", "address", "state", "rewinds", "lastError"], rows, "");
}
