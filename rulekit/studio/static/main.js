// Starts the page. Each module draws its own part whenever the store changes.

import "./tree.js";
import "./book.js";
import "./keys.js";
import "./node.js";
import "./policy.js";
import "./rules.js";
import { $ } from "./dom.js";
import { openPanel, panelEvents, reopenPanel } from "./panel.js";
import { connect } from "./server.js";
import { store } from "./store.js";
import { draw, focusTree, revealChosen } from "./tree.js";
import { refit } from "./viewport.js";

function arrange() {
  if (!store.book) return;
  draw();
  refit({ glides: true });
  revealChosen();
}

panelEvents.addEventListener("switch", arrange);
window.addEventListener("resize", arrange);
$("#close-panel").addEventListener("click", () => {
  openPanel(null);
  focusTree();
});
await connect();
reopenPanel();
