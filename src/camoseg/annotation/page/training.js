// The Train button and its dialog: start, progress, stop, and the verdict.

import { post } from "./api.js";
import { $, counted, percent, setText } from "./dom.js";
import { changed, onChange, state } from "./state.js";

const OUTCOMES = {
  stopped: "Training was stopped. With the same labels, it goes on from where it was.",
  failed: "Training failed. Its last messages say why.",
  finished: "Training has finished, and its model now makes the proposals.",
};

let [lastPhase, refusal] = [null, ""];

function census({ counts: { drawn = 0, accepted = 0, empty = 0, given, unfinished }, fewest_to_score }) {
  const kinds = { "drawn image": drawn, "accepted proposal": accepted, "empty image": empty, "given label": given };
  const parts = Object.entries(kinds).filter(([, count]) => count).map(([noun, count]) => counted(count, noun));
  const listed = new Intl.ListFormat("en-GB").format([...parts, "the unlabelled images"]);
  const sentences = [`It learns from ${listed}.`];
  if (unfinished) sentences.push(`Unfinished edits, on ${counted(unfinished, "image")}, are left out.`);
  if (drawn + given < fewest_to_score) {
    sentences.push(`Scores need ${fewest_to_score} images that you drew or corrected, since a model cannot be judged on accepted proposals.`);
  }
  return sentences.join(" ");
}

async function send(command) {
  try {
    refusal = "";
    changed({ server: await post(`training/${command}`) });
  } catch (error) {
    refusal = error.message;
    changed();
  }
}

$("#start").addEventListener("click", () => send("start"));
$("#stop").addEventListener("click", () => send("stop"));
$("#copy").addEventListener("click", async () => {
  await navigator.clipboard.writeText(state.server.training.command);
  setText("#copy", "Copied");
  setTimeout(() => setText("#copy", "Copy"), 1500);
});

onChange(() => {
  if (!state.server) return;
  const { phase, command, step, share, log, run, verdict, is_current } = state.server.training;
  const isRunning = phase === "running";
  // The dialog does not open by itself, since it would take the keys from a person who is drawing.
  if (lastPhase === "running" && !isRunning) changed({ notice: `Training has ${phase}. Choose Train to see more.` });
  lastPhase = $("#train-button").dataset.phase = phase;
  setText("#train-button span", isRunning ? `Training${share === null ? "…" : ` ${percent(share)}`}` : "Train");
  setText("#census", census(state.server));
  $("#running").hidden = $("#stop").hidden = !isRunning;
  if (share === null) $("progress").removeAttribute("value");
  else $("progress").value = share;
  setText("#step", step);
  setText("#outcome", refusal || (OUTCOMES[phase] ?? (isRunning ? "You can close this and go on labelling." : "")));
  $("#outcome").dataset.phase = refusal ? "failed" : phase;
  $("#log").hidden = !log || phase === "finished";
  setText("#log", log);
  $("#log").scrollTop = $("#log").scrollHeight;
  $("#result").hidden = !run || isRunning;
  const [headline, ...rest] = verdict.split("\n");
  setText("#headline", headline);
  setText("#verdict", rest.join("\n").trim());
  setText("#run", `The model and its report.html are in ${run}`);
  setText("#command", command);
  $("#start").hidden = isRunning;
  $("#start").disabled = is_current;
  setText("#start", is_current ? "Trained on these labels" : run ? "Train again" : "Start training");
});
