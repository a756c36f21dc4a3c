// Tries a written rule, and marks its hits on the tree. It is counted again after each step.

import { $, fill, fillTable, flags, html, say } from "./dom.js";
import { openTab, panelEvents } from "./panel.js";
import { asker } from "./server.js";
import { on, setHits } from "./store.js";

const form = $("#policy form");
const error = $("#policy .error");
let tried = "";

const ask = asker("policy", error, {
  onAnswer(answer) {
    fill(
      $("#hits"),
      html("p", { class: "finding" }, answer.finding),
      html("code", {}, answer.when),
      fillTable(html("table"), answer.table),
      flags(answer.flags),
      html("small", {}, answer.note),
    );
    setHits(answer.byNode);
  },
  onError: clearHits,
});

function clearHits() {
  fill($("#hits"));
  setHits(null);
}

function count() {
  const isWanted = tried && openTab() === "policy";
  ask(isWanted ? { when: tried } : null);
  if (!isWanted && $("#hits").hasChildNodes()) clearHits();
}

function tryRule(when) {
  tried = when.trim();
  say(error, "");
  count();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  tryRule($("#rule").value);
});
$("#rule").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
$("#clear-rule").addEventListener("click", () => tryRule(($("#rule").value = "")));
panelEvents.addEventListener("switch", count);
on("book", count);
