// Opens and closes the side panel, and switches between its tabs.

import { $, $$ } from "./dom.js";

export const panelEvents = new EventTarget();

export const openTab = () => ($("#panel").hidden ? null : $("[role=tab][aria-selected=true]").dataset.opens);

/** Show a tab, or with null close the panel. */
export function openPanel(name) {
  if (name === openTab()) return;
  $("#panel").hidden = !name;
  $("#openers").hidden = Boolean(name);
  for (const tab of $$("[role=tab]")) {
    tab.setAttribute("aria-selected", tab.dataset.opens === name);
    $(`#${tab.dataset.opens}`).hidden = tab.dataset.opens !== name;
  }
  sessionStorage.setItem("tab", name ?? "");
  panelEvents.dispatchEvent(new Event("switch"));
}

/** Show a tab, and put the keyboard where its work starts. */
export function enterPanel(name) {
  openPanel(name);
  $({ node: "#candidates", rules: "#cutoffs input", brief: "#brief", policy: "#rule", steps: "#steps" }[name]).focus();
}

export const reopenPanel = () => openPanel(sessionStorage.getItem("tab") || null);

for (const button of $$("[data-opens]")) {
  button.addEventListener("click", () => enterPanel(button.dataset.opens));
}
