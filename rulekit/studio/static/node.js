// The chosen node: its figures, the steps that need no column, and the ranked columns.

import { $, badge, fill, fillTable, html, say, word } from "./dom.js";
import { openTab, panelEvents } from "./panel.js";
import { asker, change } from "./server.js";
import { focusSplit, showColumn } from "./split.js";
import { chosen, on, store } from "./store.js";
import { focusTree } from "./tree.js";

const list = $("#candidates");
const stepError = $("#summary .error");
let candidates = [];
let current = null;
let shown = ""; // the revision and node that are on display

const askForCandidates = asker("candidates", $("#columns .error"), {
  onAnswer(answer) {
    candidates = answer.candidates;
    list.removeAttribute("aria-busy");
    pick(candidates.find((each) => each.isInUse) ?? candidates[0]);
  },
});

function showNode() {
  const node = chosen();
  const wanted = `${store.book.revision} ${node.key}`;
  if (openTab() !== "node" || wanted === shown) return;
  shown = wanted;
  $("#summary h2").textContent = node.title;
  fill($("#decision-now"), node.decision && badge(node));
  say($("#when"), node.when);
  $("#when").title = node.when;
  fillTable($("#node-figures"), node.table);
  say($("#node-flags"), node.flags);
  say(stepError, "");
  $("#prune").hidden = !node.children.length;
  $("#open-decide").hidden = $("#open-grow").hidden = node.children.length > 0;
  openDrawer(null);
  $("#find-column").value = "";
  candidates = [];
  list.setAttribute("aria-busy", "true");
  showColumn(null);
  askForCandidates({ node: node.node });
}

function matching() {
  const typed = $("#find-column").value.trim().toLowerCase();
  return candidates.filter((each) => `${each.title} ${each.column}`.toLowerCase().includes(typed));
}

function option(candidate, index) {
  return html(
    "div",
    {
      id: `candidate-${index}`,
      role: "option",
      title: `${candidate.title}: ${candidate.split}`,
      "aria-selected": candidate === current,
      onclick: () => pick(candidate),
    },
    html("b", {}, candidate.title),
    html("span", {}, candidate.isInUse && html("mark", {}, word("inUse")), candidate.split),
    html("i", {}, html("i", { style: { width: `${100 * candidate.length}%` } })),
    html("small", {}, candidate.gain),
  );
}

function pick(candidate) {
  if (candidate && candidate !== current) showColumn((current = candidate));
  const options = matching().map(option);
  fill(list, options.length ? options : html("p", { class: "empty" }, word("noMatch")));
  const selected = $("[aria-selected=true]", list);
  list.setAttribute("aria-activedescendant", selected?.id ?? "");
  selected?.scrollIntoView({ block: "nearest" });
}

function onListKey(event) {
  const options = matching();
  const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (move) pick(options[options.indexOf(current) + move]);
  else if (event.key === "Enter") focusSplit();
  else return;
  event.preventDefault();
}

/** Show the small form for "decide" or "grow", or with null neither. */
export function openDrawer(name) {
  for (const each of ["decide", "grow"]) {
    $(`#${each}`).hidden = each !== name;
    $(`#open-${each}`).setAttribute("aria-expanded", each === name);
  }
  if (!name) return;
  $("#decide").elements.decision.value = chosen().decision;
  $("#decide").elements.reason.value = chosen().reason;
  $(`#${name}`).elements[0].focus();
}

async function makeStep(step) {
  if (await change("step", { node: chosen().node, ...step }, stepError)) focusTree();
}

for (const name of ["decide", "grow"]) {
  $(`#open-${name}`).addEventListener("click", () => openDrawer($(`#${name}`).hidden ? name : null));
  $(`#${name}`).addEventListener("submit", (event) => {
    event.preventDefault();
    makeStep({ action: name, ...Object.fromEntries(new FormData(event.target)) });
  });
}
$("#decide").elements.decision.addEventListener("change", ({ target }) => {
  // A reason was written for one decision, and is not offered for another.
  const { reason } = $("#decide").elements;
  if (["", chosen().reason].includes(reason.value)) reason.value = target.value === chosen().decision ? chosen().reason : "";
});
$("#prune").addEventListener("click", () => makeStep({ action: "prune" }));
$("#find-column").addEventListener("input", () => pick(matching()[0]));
$("#find-column").addEventListener("keydown", onListKey);
list.addEventListener("keydown", onListKey);
panelEvents.addEventListener("switch", showNode);
on("choice", showNode);
