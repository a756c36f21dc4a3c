// The keyboard's shortcuts. Tab reaches every control too.

import { $ } from "./dom.js";
import { enterPanel, openPanel } from "./panel.js";
import { chosen } from "./store.js";
import { focusTree, toggleFold, walk } from "./tree.js";
import { fit, pan, zoom } from "./viewport.js";

const PAN_PIXELS = 80;
const ARROWS = { ArrowLeft: ["left", 1, 0], ArrowRight: ["right", -1, 0], ArrowUp: ["up", 0, 1], ArrowDown: ["down", 0, -1] };

/** Press one of the chosen node's buttons, if the node has it. */
function press(selector) {
  openPanel("node");
  if (!$(selector).hidden) $(selector).click();
}

const ANYWHERE = {
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(),
  "?": () => $("#keys").showModal(),
  c: () => enterPanel("rules"),
  b: () => enterPanel("brief"),
  r: () => enterPanel("policy"),
  h: () => enterPanel("steps"),
};
const IN_TREE = {
  enter: () => enterPanel("node"),
  " ": () => toggleFold(chosen()),
  escape: () => openPanel(null),
  d: () => press("#open-decide"),
  g: () => press("#open-grow"),
  p: () => press("#prune"),
};

function actionFor(event) {
  const key = event.key.toLowerCase();
  const isTyping = event.target.matches("input, textarea");
  if (event.ctrlKey || event.metaKey) {
    const undoing = { z: event.shiftKey ? "#redo" : "#undo", y: "#redo" };
    const button = key === "s" ? "#save" : !isTyping && undoing[key];
    return button && (() => $(button).click());
  }
  if (event.altKey) return null;
  const isInTree = event.target.closest("#tree") || event.target === document.body;
  if (!isInTree && key === "escape") return focusTree;
  if (isTyping || event.target.matches("select")) return null;
  if (isInTree && event.key in ARROWS) {
    const [direction, dx, dy] = ARROWS[event.key];
    return () => (event.shiftKey ? pan(dx * PAN_PIXELS, dy * PAN_PIXELS, true) : walk(direction));
  }
  return (isInTree && IN_TREE[key]) || ANYWHERE[key];
}

document.addEventListener("keydown", (event) => {
  const action = chosen() && !$("#keys").open && !event.isComposing && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
$("#help").addEventListener("click", ANYWHERE["?"]);
