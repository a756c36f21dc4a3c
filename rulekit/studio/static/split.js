// The draft of a split on one column: its cuts or groups of levels, and where its blanks go.

import { drawChart } from "./chart.js";
import { $, $$, fill, fillTable, flags, html, say, word } from "./dom.js";
import { asker, change } from "./server.js";
import { chosen } from "./store.js";
import { focusTree } from "./tree.js";

const PREVIEW_DELAY_MS = 150;

const form = $("#split");
const error = $("#split .error");
const { blanks, keep } = form.elements;
let column = null; // the server's description of the column at this node
let cuts = []; // as they were typed, since only the server reads numbers
let branchOf = []; // of each level
let preview = null;
let hasChosenBlanks = false;
let wantsMove = true; // wherever a move is possible
let wantsFocus = false;
let previewTimer;

const isNumeric = () => column.kind === "number";
const ordered = () => column.bins.filter((bin) => bin.kind === (isNumeric() ? "range" : "level"));
const branchesInUse = () => [...new Set(branchOf)].sort((a, b) => a - b);

const askForColumn = asker("column", $("#columns .error"), {
  onAnswer(answer) {
    column = answer;
    cuts = column.cuts.map((cut) => cut.text);
    branchOf = ordered().map((bin) => bin.group);
    preview = { cuts: column.cuts.map((cut) => cut.value), branches: [] };
    form.hidden = form.inert = false;
    $("#split h3").textContent = column.title;
    $("#keep").hidden = !column.isInUse;
    wantsMove = true;
    hasChosenBlanks = false;
    drawControls();
    if (wantsFocus) focusSplit();
  },
  onError: () => (form.hidden = true),
});

const askForPreview = asker("preview", error, {
  onAnswer(answer) {
    preview = answer;
    fillTable($("#preview"), preview.table);
    $("#effect").textContent = preview.effect;
    fill($("#preview-flags"), flags(preview.flags));
    $("#preview").removeAttribute("aria-busy");
    redrawChart();
  },
  onError: clearPreview,
});

function clearPreview() {
  fill($("#preview"));
  fill($("#preview-flags"));
}

/** Start a draft from a column's best split, or from the split in use. With null, drop the draft. */
export function showColumn(candidate) {
  clearTimeout(previewTimer);
  askForPreview(null);
  form.inert = true;
  say(error, "");
  if (!candidate) wantsFocus = false;
  askForColumn(candidate && { node: chosen().node, column: candidate.column });
}

export function focusSplit() {
  wantsFocus = form.inert || form.hidden; // the column is on its way
  if (wantsFocus) return;
  const first = $("#cuts input, #levels select") ?? $("#add-cut");
  first.focus();
  first.select?.();
}

/** The preview and the button both take their step from here, so they cannot differ. */
function draft() {
  const action = keep.checked ? "move" : "split";
  const levelsOf = (branch) => ordered().filter((_, index) => branchOf[index] === branch).map((bin) => bin.level);
  const parts = isNumeric() ? { at: cuts } : { groups: branchesInUse().map(levelsOf) };
  const automatic = keep.checked && column.hasBlanks ? "auto" : null; // unless it is told, a move leaves blanks alone
  const blanksTo = /^\d+$/.test(blanks.value) ? Number(blanks.value) : blanks.value || automatic;
  return { action, node: chosen().node, column: column.name, ...parts, blanks: blanksTo };
}

function onDraftChange() {
  const branches = isNumeric() ? [...Array(cuts.length + 1).keys()] : branchesInUse();
  // With more or fewer branches, the first draft's number would send blanks to a branch that nobody chose.
  const stillHolds = column.blanks === "own" || branches.length === column.branchCount;
  const before = hasChosenBlanks ? blanks.value : String((stillHolds ? column.blanks : null) ?? "");
  fill(
    blanks,
    html("option", { value: "" }, word("automatic")),
    branches.map((branch, index) => html("option", { value: index }, word("branch", { n: branch + 1 }))),
    html("option", { value: "own" }, word("ownBranch")),
  );
  blanks.value = before;
  if (blanks.selectedIndex < 0) blanks.value = "";
  $("#blanks").hidden = !column.hasBlanks;
  $("#preview").classList.toggle("numbered", isNumeric() && column.hasBlanks);
  // A move keeps each branch's subtree, so it cannot change how many there are.
  const keepsOwn = (blanks.value === "own") === (column.blanks === "own");
  const canMove = column.isInUse && branches.length === column.branchCount && keepsOwn;
  keep.disabled = !canMove;
  keep.checked = canMove && wantsMove;
  $("#apply").textContent = word(keep.checked ? "move" : chosen().children.length ? "replace" : "split");
  $("#effect").textContent = "";
  $("#preview").setAttribute("aria-busy", "true");
  redrawChart();
  askForPreview(null);
  clearTimeout(previewTimer);
  const isBlank = branches.length < 2 && blanks.value !== "own" && !column.bins.some((bin) => bin.kind === "code");
  if (isBlank) {
    say(error, "");
    return clearPreview(); // the chart says what to do
  }
  previewTimer = setTimeout(() => askForPreview(draft()), PREVIEW_DELAY_MS);
}

function drawControls() {
  $("#add-cut").hidden = !isNumeric();
  fill($("#cuts"), isNumeric() && [html("span", {}, word("cutAt")), cuts.map(cutField)]);
  fill($("#levels"), !isNumeric() && ordered().map(levelRow));
  onDraftChange();
}

function cutField(text, index) {
  const input = html("input", {
    value: text,
    inputmode: "decimal",
    autocomplete: "off",
    "aria-label": word("cut", { n: index + 1 }),
    oninput() {
      cuts[index] = input.value;
      onDraftChange();
    },
    onkeydown(event) {
      if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
      event.preventDefault();
      const now = valueOf(index);
      const edges = ordered().slice(0, -1);
      const next = event.key === "ArrowUp" ? edges.find((bin) => !(bin.high <= now)) : edges.findLast((bin) => !(bin.high >= now));
      if (!next) return;
      input.value = cuts[index] = next.highText;
      onDraftChange();
    },
  });
  const remove = () => {
    cuts.splice(index, 1);
    drawControls();
    $("#add-cut").focus();
  };
  const label = word("removeCut", { n: index + 1 });
  return html("span", { class: "cut" }, input, html("button", { type: "button", "aria-label": label, onclick: remove }, "×"));
}

/** A cut's number is known if it is a bar's edge, or once the server has read it. */
function valueOf(index) {
  const atEdge = ordered().find((bin) => bin.highText === cuts[index]);
  return atEdge?.high ?? preview.read?.[cuts[index]] ?? column.cuts.find((cut) => cut.text === cuts[index])?.value;
}

function levelRow(bin, index) {
  const select = html("select", {
    "aria-label": word("groupOf", { level: bin.label }),
    onchange() {
      branchOf[index] = Number(select.value);
      $$("#levels select").forEach(offerBranches);
      onDraftChange();
    },
  });
  offerBranches(select, index);
  return html("label", { title: bin.tooltip }, html("span", {}, bin.label), html("small", {}, bin.badRate), select);
}

/** Offer the branches that are in use, and one more. */
function offerBranches(select, index) {
  const count = Math.min(Math.max(...branchOf) + 2, Math.max(branchOf.length, Math.max(...branchOf) + 1));
  fill(select, [...Array(count).keys()].map((branch) => html("option", { value: branch }, word("branch", { n: branch + 1 }))));
  select.value = branchOf[index];
}

/** Give each cut's place on the chart, in bars from the left. A typed cut may lie within a bar. */
function cutPlaces() {
  const bins = ordered();
  if (!isNumeric()) return bins.map((_, index) => index).filter((index) => index && branchOf[index] !== branchOf[index - 1]);
  return cuts.map((_, index) => {
    const value = valueOf(index);
    if (value === undefined || !bins.length) return null;
    const at = bins.findIndex((bin) => bin.high === null || value <= bin.high);
    if (at < 0) return bins.length;
    const { low, high } = bins[at];
    if (value === high) return at + 1;
    return at + (low === null || high === null ? 0.5 : Math.max(0, (value - low) / (high - low)));
  });
}

/** Move the cut at place `from` to the edge `to`. A null `from` adds a cut, and a null `to` removes it. */
function moveCut(from, to) {
  const places = cutPlaces();
  const others = (_, index) => places[index] !== from && places[index] !== to && places[index] !== null;
  if (isNumeric()) {
    const kept = cuts.map((text, index) => ({ text, place: places[index] })).filter(others);
    if (to !== null) kept.push({ text: ordered()[to - 1].highText, place: to });
    cuts = kept.sort((a, b) => a.place - b.place).map((cut) => cut.text);
  } else {
    const edges = [...places.filter(others), ...(to === null ? [] : [to])];
    // A moved cut leaves each side in its branch, or "Move" would swap the subtrees under them.
    const sides = [0, ...places].map((place) => branchOf[place]);
    const keepsSides = edges.length === places.length && new Set(sides).size === sides.length;
    const runs = branchOf.map((_, index) => edges.filter((edge) => edge <= index).length);
    branchOf = keepsSides ? runs.map((run) => sides[run]) : runs;
  }
  drawControls();
}

function redrawChart() {
  const places = cutPlaces();
  const shades = ordered().map((_, index) =>
    isNumeric() ? places.filter((place) => place !== null && place <= index + 0.5).length : branchOf[index],
  );
  const marks = places.map((place, index) => ({ place, text: isNumeric() ? cuts[index] : "" }));
  drawChart($("#chart"), column, { shades, cuts: marks.filter((mark) => mark.place !== null), moveCut });
}

$("#add-cut").addEventListener("click", () => {
  cuts.push("");
  drawControls();
  $$("#cuts input").at(-1).focus();
});
blanks.addEventListener("change", () => {
  hasChosenBlanks = true;
  onDraftChange();
});
keep.addEventListener("change", () => {
  wantsMove = keep.checked;
  onDraftChange();
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target.matches("button")) return;
  event.preventDefault();
  $("#apply").click();
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearTimeout(previewTimer);
  askForPreview(null);
  if (await change("step", draft(), error)) focusTree();
});
new ResizeObserver(() => column && redrawChart()).observe($("#chart"));
