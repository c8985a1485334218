// Starts the page. Each of the modules below attaches its own listeners and views.

import "./actions.js";
import "./bars.js";
import "./overlay.js";
import "./panel.js";
import "./training.js";
import { refresh, start } from "./session.js";
import { changed, showError, state } from "./state.js";

const [BUSY_MS, IDLE_MS] = [500, 3000];

let reported = ""; // the trouble that the alert last showed, so that a dismissed alert stays away

/** Follow the models' loading, training, and the labels that other tabs save. */
async function poll() {
  const trouble = await refresh().then(() => state.server.failure, (error) => error.message);
  if (trouble && trouble !== reported && !state.alert) showError(trouble);
  if (!trouble && state.alert?.message === reported) changed({ alert: null });
  reported = trouble;
  const isBusy = !trouble && (!state.server.ready || state.server.training.phase === "running" || document.querySelector("#training[open]"));
  setTimeout(poll, isBusy ? BUSY_MS : IDLE_MS);
}

addEventListener("hashchange", () => location.reload());
await start(location.hash.slice(1) - 1);
poll();
