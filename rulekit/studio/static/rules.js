// The book as rules: its cut-offs, its leaves by risk, and the brief, which follows every step.

import { $, $$, badge, fill, html, say } from "./dom.js";
import { openTab, panelEvents } from "./panel.js";
import { asker, change } from "./server.js";
import { choose, on, store } from "./store.js";

const form = $("#cutoffs");
const error = $(".error", form);
const brief = $("#brief > div");
let shownTarget = "";

const leaves = () => store.book.nodes.filter((node) => node.rule);

function ruleRow(leaf) {
  return html(
    "tr",
    { "data-leaf": leaf.key, onclick: () => choose(leaf.key) },
    html("th", { scope: "row" }, html("button", { class: "quiet" }, leaf.rule)),
    html("td", { title: leaf.when }, leaf.when),
    html("td", {}, leaf.risk.text),
    html("td", {}, leaf.share),
    html("td", {}, badge(leaf)),
  );
}

function showRules() {
  const { cutoffs, target } = store.book;
  say($("p", form), cutoffs);
  say(error, "");
  // What is being typed outlasts a step that leaves the target as it is.
  if (shownTarget !== JSON.stringify(target)) for (const input of $$("input", form)) input.value = target[input.name] ?? "";
  shownTarget = JSON.stringify(target);
  fill($("#by-risk tbody"), leaves().sort((a, b) => b.risk.value - a.risk.value).map(ruleRow));
}

function markChosen() {
  for (const row of $$("#by-risk tbody tr")) row.setAttribute("aria-current", row.dataset.leaf === store.chosenKey);
}

function briefRule(rule) {
  const standsFor = leaves().filter((leaf) => rule.standsFor.includes(leaf.rule));
  const link = (leaf) => html("button", { class: "quiet", onclick: () => choose(leaf.key) }, leaf.rule);
  return html("li", {}, badge(rule), html("div", {}, html("p", {}, rule.when), standsFor.map(link)));
}

const askForBrief = asker("brief", $("#brief .error"), {
  onAnswer(answer) {
    fill(brief, html("small", {}, answer.order), html("ol", {}, answer.rules.map(briefRule)));
    brief.removeAttribute("aria-busy");
  },
  onError: () => fill(brief),
});

function showBrief() {
  brief.setAttribute("aria-busy", "true");
  askForBrief(openTab() === "brief" ? {} : null);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const target = Object.fromEntries(new FormData(form));
  if (await change("step", { action: "cutoffs", node: 0, target }, error)) return;
  // The message names keywords, which are fields here.
  const titleOf = (keyword, name) => (form.elements[name] ? `"${form.elements[name].labels[0].textContent}"` : keyword);
  error.textContent = error.textContent.replace(/`(\w+)=`/g, titleOf);
});
panelEvents.addEventListener("switch", showBrief);
on("book", showRules);
on("book", showBrief);
on("choice", markChosen);
