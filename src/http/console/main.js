// Signing in and out, and which view is shown and polled.

import * as api from "./api.js";
import * as cluster from "./cluster.js";
import * as decoder from "./decoder.js";
import { closeForms } from "./dialog.js";
import { byId, update } from "./dom.js";
import { errorText } from "./errors.js";
import * as health from "./health.js";
import { t } from "./i18n.js";
import { Poller } from "./poll.js";
import { applyPreferences } from "./preferences.js";
import * as rates from "./rates.js";
import * as tags from "./tags.js";

const VIEWS = ["tags", "cluster", "decoder"];

const signInForm = byId("sign-in", HTMLFormElement);
const signInError = byId("sign-in-error", HTMLElement);
const token = byId("token", HTMLInputElement);
const links = byId("views", HTMLElement).querySelectorAll("a");

/** @type {api.Status | null} */
let status = null;
/** Why the status is out of date. @type {string | null} */
let failure = null;

const poller = new Poller(
  api.status,
  (latest) => {
    // After a restart, or behind a load balancer, the counts are another node's.
    if (status && status.node !== latest.node) rates.forget();
    [status, failure] = [latest, null];
    tags.setStatus(latest);
    decoder.setLayouts(latest.layouts);
    drawStatus();
  },
  (error) => {
    failure = errorText(error);
    drawStatus();
  },
);

function drawStatus() {
  health.draw(status, failure);
  cluster.draw(status, failure === null);
}

function showView() {
  const signedIn = api.isSignedIn();
  const view = VIEWS.find((name) => location.hash === `#${name}`) ?? VIEWS[0];
  signInForm.hidden = signedIn;
  for (const id of ["views", "sign-out", "console"]) byId(id, HTMLElement).hidden = !signedIn;
  for (const name of VIEWS) byId(`${name}-view`, HTMLElement).hidden = name !== view;
  for (const link of links) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  poller.run(signedIn);
  tags.poller.run(signedIn && view === "tags");
  cluster.poller.run(signedIn && view === "cluster");
  if (!signedIn) token.focus();
}

/** @param {string | null} reason */
function signOut(reason) {
  api.signOut();
  closeForms();
  [status, failure] = [null, null];
  drawStatus();
  tags.clear();
  update(signInError, reason);
  showView();
}

signInForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  update(signInError);
  try {
    await api.signIn(token.value.trim());
    token.value = "";
    showView();
    [...links].find((link) => link.ariaCurrent)?.focus();
  } catch (error) {
    update(signInError, errorText(error));
    token.select();
  }
});
byId("sign-out", HTMLElement).addEventListener("click", () => signOut(null));
api.session.addEventListener("refused", () => signOut(t("token.refused")));
addEventListener("hashchange", showView);

applyPreferences(() => {
  drawStatus();
  tags.draw();
  decoder.draw();
});
showView();
