// Draws the tree, and moves the choice through it.

import { $, fill, html, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { openPanel } from "./panel.js";
import { choose, chosen, isWithin, on, store } from "./store.js";
import { follow, refit, reveal, room } from "./viewport.js";

const MOST_NODES_AT_FIRST = 150; // a larger tree opens folded
const WIDEST_EDGE = 7;
const LETTER_WIDTH = 7.5;
const LINE_HEIGHT = 15;
const RATES_HEIGHT = 22; // with the card's padding and border
const HALF_CARD = 34; // of the usual height

const tree = $("#tree");
const folded = new Set();
let places = new Map(); // by key
let drawn = new Map(); // each node's card and the edge into it, by key

const shownChildren = (node) => (folded.has(node.key) ? [] : node.children);

/** Let a name such as MonthsSinceLastLoan break between its words. */
const breakable = (name) => name.split(/(?<=[a-z])(?=[A-Z])|(?<=_)/).map((part) => [part, html("wbr")]);

/** A long name may take only half of the lines that fit, so that the threshold always shows. */
function branch({ branchColumn: name, branchValues: values }, width, height) {
  const lines = Math.max(2, Math.floor((height - RATES_HEIGHT) / LINE_HEIGHT));
  const nameLines = (name.length + 2) * LETTER_WIDTH > width ? Math.ceil(lines / 2) : 1;
  return html(
    "div",
    { class: "branch" },
    html("b", { style: { webkitLineClamp: nameLines } }, breakable(name)),
    html("span", { style: { webkitLineClamp: lines - nameLines } }, values),
  );
}

function card(node, { x, y, width, height }) {
  const hits = store.hits?.[node.node];
  const fold = (event) => {
    event.stopPropagation();
    toggleFold(node);
  };
  return html(
    "div",
    {
      class: `card ${node.decision ?? ""} ${shownChildren(node).length ? "" : "end"}`,
      role: "treeitem",
      title: node.tooltip,
      "aria-label": node.tooltip,
      "aria-level": node.depth + 1,
      "aria-expanded": node.children.length ? !folded.has(node.key) : null,
      "data-key": node.key,
      style: { left: `${x}px`, top: `${y}px`, width: `${width}px`, maxHeight: `${height}px`, background: node.tint },
      onclick: () => {
        choose(node.key);
        if (!store.hits) openPanel("node");
        revealChosen();
      },
    },
    branch(node, width, height),
    html(
      "div",
      { class: "rates" },
      html("strong", {}, node.badRate),
      html("span", {}, node.share),
      node.rule && html("em", {}, node.rule, " ", node.decisionWord),
    ),
    node.flags && html("i", { class: "flagged" }, "!"),
    hits && html("i", { class: "hits" }, hits),
    node.children.length && html("i", { class: "fold", onclick: fold }, folded.has(node.key) ? "+" : "−"),
  );
}

function edge(node, from, to) {
  const [x1, y1, y2] = [from.x + from.width, from.y, to.y];
  const bend = (x1 + to.x) / 2;
  return svg("path", {
    d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${to.x} ${y2}`,
    "stroke-width": 1.2 + WIDEST_EDGE * node.width,
  });
}

export function draw(stillKey = store.chosenKey) {
  const hadFocus = tree.contains(document.activeElement);
  const layout = layOut(store.book.nodes[0], shownChildren, room());
  const before = places.get(stillKey);
  places = new Map([...layout.places].map(([node, place]) => [node.key, place]));
  drawn = new Map();
  for (const [node, place] of layout.places) {
    const into = node.parent && edge(node, places.get(node.parent.key), place);
    drawn.set(node.key, { card: card(node, place), edge: into });
  }
  const parts = [...drawn.values()];
  const edges = svg("svg", { "aria-hidden": true }, parts.map((part) => part.edge));
  fill(tree, edges, parts.map((part) => part.card));
  Object.assign(tree.style, { width: `${layout.width}px`, height: `${layout.height}px` });
  if (before && places.has(stillKey)) follow(before, places.get(stillKey));
  markChosen();
  if (hadFocus) focusTree();
}

function markChosen() {
  for (const [key, { card, edge }] of drawn) {
    card.setAttribute("aria-selected", key === store.chosenKey);
    card.tabIndex = key === store.chosenKey ? 0 : -1;
    edge?.classList.toggle("lit", isWithin(store.chosenKey, key));
  }
}

/** Bring the chosen node into view, with its children if there is room. */
export function revealChosen() {
  for (const nodes of [[chosen(), ...shownChildren(chosen())], [chosen()]]) {
    const boxes = nodes.map((node) => places.get(node.key));
    const reach = ({ height }) => Math.min(height / 2, HALF_CARD);
    reveal({
      left: boxes[0].x,
      right: Math.max(...boxes.map((box) => box.x + box.width)),
      top: Math.min(...boxes.map((box) => box.y - reach(box))),
      bottom: Math.max(...boxes.map((box) => box.y + reach(box))),
    });
  }
}

export function focusTree() {
  drawn.get(store.chosenKey).card.focus({ preventScroll: true });
}

export function toggleFold(node) {
  if (!node.children.length) return;
  if (!folded.delete(node.key)) folded.add(node.key);
  if (isWithin(store.chosenKey, node.key)) choose(node.key);
  draw(node.key);
  refit({ glides: true });
}

/** Move the choice to the parent, the first child, or the next node up or down in its column. */
export function walk(direction) {
  const node = chosen();
  if (direction === "right" && folded.has(node.key)) toggleFold(node);
  const column = [...places.keys()].map((key) => store.byKey.get(key)).filter((each) => each.depth === node.depth);
  const row = column.indexOf(node);
  const next = { left: node.parent, right: node.children[0], up: column[row - 1], down: column[row + 1] }[direction];
  if (next) choose(next.key);
  focusTree();
}

function foldLargeTree() {
  const depths = store.book.nodes.map((node) => node.depth).sort((a, b) => a - b);
  if (depths.length <= MOST_NODES_AT_FIRST) return;
  const deepest = Math.max(1, depths[MOST_NODES_AT_FIRST] - 1);
  for (const node of store.book.nodes) if (node.depth >= deepest) folded.add(node.key);
}

function unfoldToChosen() {
  for (const key of folded) {
    if (isWithin(store.chosenKey, key) || !store.byKey.get(key)?.children.length) folded.delete(key);
  }
  draw();
}

on("book", () => {
  const isFirst = !places.size;
  if (isFirst) foldLargeTree();
  unfoldToChosen(); // a step at the chosen node is there to be seen
  refit({ glides: !isFirst });
  if (isFirst) focusTree();
});
on("hits", () => draw());
on("choice", () => {
  if (!places.has(store.chosenKey)) unfoldToChosen(); // it was chosen from a list
  markChosen();
  revealChosen();
});
