// Draws the tree, and moves the choice through it.

import { $, fill, html, svg } from "./dom.js";
import { CARD, layOut, sizeCards } from "./layout.js";
import { openPanel } from "./panel.js";
import { choose, chosen, isWithin, on, store } from "./store.js";
import { follow, refit, reveal } from "./viewport.js";

const MOST_NODES_AT_FIRST = 150; // a larger tree opens folded
const WIDEST_EDGE = 13;

const tree = $("#tree");
const folded = new Set();
let places = new Map(); // by key
let drawn = new Map(); // each node's card and the edge into it, by key

const shownChildren = (node) => (folded.has(node.key) ? [] : node.children);

function card(node, { x, y }) {
  const hits = store.hits?.[node.node];
  const fold = (event) => {
    event.stopPropagation();
    toggleFold(node);
  };
  return html(
    "div",
    {
      class: `card ${node.decision ?? ""}`,
      role: "treeitem",
      title: node.tooltip,
      "aria-label": node.tooltip,
      "aria-level": node.depth + 1,
      "aria-expanded": node.children.length ? !folded.has(node.key) : null,
      "data-key": node.key,
      style: { left: `${x}px`, top: `${y}px`, width: `${CARD.width}px`, height: `${CARD.height}px`, background: node.tint },
      onclick: () => {
        choose(node.key);
        if (!store.hits) openPanel("node");
        revealChosen();
      },
    },
    html("div", { class: "branch" }, html("b", {}, node.branchColumn), html("span", {}, node.branchValues)),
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
  const [x1, y1, y2] = [from.x + CARD.width, from.y + CARD.height / 2, to.y + CARD.height / 2];
  const bend = (x1 + to.x) / 2;
  return svg("path", {
    d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${to.x} ${y2}`,
    "stroke-width": 1.2 + WIDEST_EDGE * node.width,
  });
}

function draw(stillKey = store.chosenKey) {
  const hadFocus = tree.contains(document.activeElement);
  tree.classList.toggle("tall", sizeCards(store.book.nodes));
  const layout = layOut(store.book.nodes[0], shownChildren);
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
    const [xs, ys] = ["x", "y"].map((axis) => nodes.map((node) => places.get(node.key)[axis]));
    const [right, bottom] = [Math.max(...xs) + CARD.width, Math.max(...ys) + CARD.height];
    reveal({ left: Math.min(...xs), top: Math.min(...ys), right, bottom });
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

on("book", () => {
  const isFirst = !places.size;
  if (isFirst) foldLargeTree();
  // A step at the chosen node is there to be seen.
  for (const key of folded) {
    if (isWithin(store.chosenKey, key) || !store.byKey.get(key)?.children.length) folded.delete(key);
  }
  draw();
  refit({ glides: !isFirst });
  if (isFirst) focusTree();
});
on("hits", draw);
on("choice", () => {
  markChosen();
  revealChosen();
});
