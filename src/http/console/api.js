// The admin API, and the shapes of its answers. IDs are strings, since numbers round above 2^53.

import { t } from "./i18n.js";

/**
 * @typedef {object} Buffers
 * @property {string | null} next_id
 * @property {number} current
 * @property {number} current_size
 * @property {number} next
 * @property {number} ids_per_second
 * @property {number | null} seconds_left
 */
/**
 * @typedef {object} Tag A row of the overview.
 * @property {string} name
 * @property {string} mode
 * @property {string} description
 * @property {boolean} retired
 * @property {boolean} exact
 * @property {string | null} error
 * @property {string | null} refuses The code of the error that its callers get.
 * @property {Forecast | null} forecast
 * @property {string | null} counter
 * @property {string | null} limit
 * @property {string | null} reset
 * @property {string | null} format
 * @property {number | null} used
 * @property {string | null} ends
 * @property {number} issued
 * @property {Buffers | null} buffer
 */
/** @typedef {{ids_left: string, ids_per_day: number | null, runs_out: string | null}} Forecast */
/** @typedef {{time: string, actor: string, action: string, old: Fields | null, new: Fields}} Change */
/** @typedef {Record<string, unknown>} Fields */
/** @typedef {{key: string, period: string | null, last: string | null, next: string | null}} KeyState */
/** @typedef {{total: number, stored: boolean, tags: Tag[]}} Overview */
/** @typedef {Record<string, string | number | boolean | {digits: number} | null>} Definition */
/** @typedef {{url: string, paired: boolean, up: boolean, error: string | null, repairing: boolean}} Witness */
/** @typedef {{url: string, up: boolean, last_error: string | null, rewinds: number, witness: Witness | null}} Health */
/** @typedef {{url: string | null, sections: number}} Owner */
/**
 * @typedef {object} Lease
 * @property {string} layout
 * @property {number | null} worker
 * @property {string | null} until
 * @property {number | null} seconds_left
 * @property {string | null} error
 */
/**
 * @typedef {object} Status
 * @property {string} node
 * @property {string} version
 * @property {{name: string, role: string}} token
 * @property {Health & {id: string | null, clock_lead_ms: number, last_rewind: string | null}} store
 * @property {(Health & {offset: number, stride: number})[]} lanes
 * @property {Lease[]} leases
 * @property {string[]} layouts
 * @property {{url: string | null, tags: SequenceTag[]}} sequences
 * @property {{name: string, seconds_left: number | null}[]} tags Emptiest first.
 */
/** @typedef {{name: string, sections: number, owned: number, owners: Owner[]}} SequenceTag */
/**
 * @typedef {object} Member A node, as the store lists it.
 * @property {string} token
 * @property {string} host
 * @property {number | null} port
 * @property {string} version
 * @property {string} started
 * @property {number} seconds_silent
 * @property {{layout: string, worker: number}[]} workers
 */
/**
 * @typedef {object} Decoded
 * @property {string} id
 * @property {string} layout
 * @property {string | null} time
 * @property {number | string} unix_ms
 * @property {Record<string, number | string>} fields
 */

const TOKEN_KEY = "idmint.token";
const TIMEOUT_MS = 40_000;
export const STATUS_LIMIT = 50;

/** Sends "refused" when the node stops taking the token with which this tab signed in. */
export const session = new EventTarget();

/** An error that the node has sent. */
export class Problem extends Error {
  /** @param {{code: string, detail: string}} problem */
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

export const isSignedIn = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const signOut = () => sessionStorage.removeItem(TOKEN_KEY);

/** Keeps the token if the node takes it, and throws otherwise. @param {string} token */
export async function signIn(token) {
  // No token has other characters, and a header could not carry them.
  if (!/^[ -~]+$/.test(token)) throw new Error(t("token.wrong"));
  await send("GET", "/status?limit=1", undefined, token);
  sessionStorage.setItem(TOKEN_KEY, token);
}

/** @returns {Promise<Status>} */
export const status = () => send("GET", `/status?limit=${STATUS_LIMIT}`);

/** @returns {Promise<{nodes: Member[]}>} */
export const nodes = () => send("GET", "/nodes");

/**
 * @param {{search: string, offset: number, limit: number, retired: boolean}} query
 * @returns {Promise<Overview>}
 */
export function overview(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  const pairs = given.map(([key, value]) => `${key}=${encodeURIComponent(value)}`);
  return send("GET", `/overview?${pairs.join("&")}`);
}

/** @type {(id: string, layout: string) => Promise<Decoded>} */
export const decode = (id, layout) =>
  send("GET", `/decode/${encodeURIComponent(id)}?layout=${encodeURIComponent(layout)}`);

/** @param {string} name */
const tagPath = (name) => `/tags/${encodeURIComponent(name)}`;

/** @type {(name: string) => Promise<Definition>} */
export const show = (name) => send("GET", tagPath(name));

/** @type {(name: string, cursor: string) => Promise<{changes: Change[], next: string | null}>} */
export const history = (name, cursor) => send("GET", `${tagPath(name)}/history?cursor=${cursor}`);

/** @type {(name: string, cursor: string) => Promise<{keys: KeyState[], next: string | null}>} */
export const keys = (name, cursor) => send("GET", `${tagPath(name)}/keys?cursor=${cursor}`);

/** An empty date is today. @type {(name: string, key: string, date: string) => string} */
const keyPath = (name, key, date) => `${tagPath(name)}/key?${new URLSearchParams(date ? { key, date } : { key })}`;

/** @type {(name: string, key: string, date: string) => Promise<KeyState>} */
export const readKey = (name, key, date) => send("GET", keyPath(name, key, date));

/** @type {(name: string, key: string, date: string, to: string) => Promise<KeyState>} */
export const advanceKey = (name, key, date, to) => send("POST", keyPath(name, key, date), { to });

/** @type {(name: string, file: Blob, dryRun: boolean) => Promise<{rows: number, raised: number}>} */
export const importKeys = (name, file, dryRun) => send("POST", `${tagPath(name)}/keys?dry_run=${dryRun}`, file);

/** @type {(fields: Definition) => Promise<Definition>} */
export const register = (fields) => send("POST", "/tags", fields);

/** @type {(fields: Definition) => Promise<{examples: string[], limit: string | null}>} */
export const preview = (fields) => send("POST", "/preview", fields);

/** @type {(name: string, fields: Definition) => Promise<Definition>} */
export const patch = (name, fields) => send("PATCH", tagPath(name), fields);

/** @type {(name: string, to: string) => Promise<Definition>} */
export const advance = (name, to) => send("POST", `${tagPath(name)}/advance`, { to });

/** @type {(name: string) => Promise<void>} */
export const retire = (name) => send("DELETE", tagPath(name));

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
async function send(method, path, body, token = sessionStorage.getItem(TOKEN_KEY)) {
  let response, text;
  try {
    response = await fetch(`/admin${path}`, {
      method,
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: body instanceof Blob ? body : body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await response.text();
  } catch (cause) {
    throw new Error(t(method === "GET" ? "noAnswer" : "noAnswer.change"), { cause });
  }
  if (response.ok) return text ? parse(text) : undefined;
  if (response.status === 401) {
    if (token === sessionStorage.getItem(TOKEN_KEY)) session.dispatchEvent(new Event("refused"));
    throw new Error(t("token.wrong"));
  }
  // A proxy in front of the node may answer with a page of its own.
  const isProblem = response.headers.get("Content-Type") === "application/problem+json";
  throw isProblem ? new Problem(parse(text)) : new Error(`HTTP ${response.status}`);
}

/** Parses JSON, turning integers that a number would round into strings. @param {string} json */
function parse(json) {
  const stringOrNumber = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
  const rounds = (/** @type {string} */ token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  return JSON.parse(json.replace(stringOrNumber, (token) => (rounds(token) ? `"${token}"` : token)));
}
