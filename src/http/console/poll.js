// Asking the node again and again.

import { t } from "./i18n.js";

const PAUSE_MS = 2_000;
/** A request that takes this long counts as failed, until its answer comes after all. */
const PATIENCE_MS = 2_000;

/**
 * Has at most one request under way, and makes none while the tab is hidden.
 *
 * @template T
 */
export class Poller {
  #load;
  #show;
  #fail;
  #pauseMs;
  #timer = 0;
  #running = false;
  #busy = false;
  /** The request under way was made before the latest start or stop, so its answer is dropped. */
  #outdated = false;

  /**
   * @param {() => Promise<T>} load
   * @param {(answer: T) => void} show
   * @param {(error: unknown) => void} fail
   */
  constructor(load, show, fail, pauseMs = PAUSE_MS) {
    this.#pauseMs = pauseMs;
    this.#load = load;
    this.#show = show;
    this.#fail = fail;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  /** @param {boolean} running */
  run(running) {
    if (running === this.#running) return;
    this.#running = running;
    this.refresh();
  }

  /** Asks now, or as soon as the request under way has ended. */
  refresh() {
    clearTimeout(this.#timer);
    this.#outdated = this.#busy;
    if (!this.#busy && this.#running && !document.hidden) this.#ask();
  }

  async #ask() {
    this.#busy = true;
    const late = setTimeout(() => this.#running && this.#fail(new Error(t("noAnswer"))), PATIENCE_MS);
    try {
      const answer = await this.#load();
      if (!this.#outdated) this.#show(answer);
    } catch (error) {
      if (!this.#outdated) this.#fail(error);
    }
    clearTimeout(late);
    this.#busy = false;
    this.#timer = setTimeout(() => this.refresh(), this.#outdated ? 0 : this.#pauseMs);
  }
}
