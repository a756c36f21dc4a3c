// Shows what concerns the whole book: the bar of figures, the written rules, the steps and the saved files.

import { $, $$, fileLink, fill, flags, html, say, word } from "./dom.js";
import { change } from "./server.js";
import { on, store } from "./store.js";

function figure({ name, title, values }) {
  const value = ({ sample, label, now, start, change, trend }) =>
    html(
      "div",
      { "data-figure": `${sample}-${name}`, title: start },
      html("small", {}, label),
      html("strong", {}, now),
      html("span", { class: `trend ${trend}` }, change),
    );
  return html("div", { class: "figure" }, html("h2", {}, title), html("div", {}, values.map(value)));
}

function step({ text, effect, flags: cautions = [], isEarlier }) {
  return html("li", {}, html("p", {}, text), html("small", {}, isEarlier ? word("earlier") : effect), flags(cautions));
}

on("book", () => {
  const { book } = store;
  fill($("#figures"), book.figures.map(figure));
  fill($("#steps ol"), book.steps.map(step));
  $("#steps .empty").hidden = book.steps.length > 0;
  for (const count of $$(".count")) say(count, book.steps.length || "");
  $("#undo").disabled = !book.canUndo;
  $("#redo").disabled = !book.canRedo;
  $("#kept").textContent = book.kept;
  $("#files").hidden = !book.files.length;
  fill($("#files p"), book.files.map(fileLink));
  say($("#notice"), book.warning);
  $("#gates").hidden = !book.gates.rules.length;
  $("#gates summary").textContent = book.gates.title;
  fill($("#gates ol"), book.gates.rules.map(({ name, when }) => html("li", {}, html("b", {}, name), " ", when)));
});

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#files summary")) $("#files").open = false;
});
for (const route of ["undo", "redo", "save"]) {
  $(`#${route}`).addEventListener("click", () => change(route));
}
