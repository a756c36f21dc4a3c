// What every page does: filter a table by one of its columns, fold long lists, and open the folds for printing.
(() => {
  for (const select of document.querySelectorAll("select[data-filters]")) {
    const rows = select.closest("figure").querySelectorAll("tbody tr");
    const filter = () => {
      for (const row of rows) {
        row.hidden = select.value !== "" && row.cells[select.dataset.filters].textContent !== select.value;
      }
    };
    select.hidden = false;
    select.addEventListener("input", filter);
    // After Back, the browser puts the last choice in again, and sends no input event.
    window.addEventListener("pageshow", () => setTimeout(filter));
  }

  // The button's words are in an attribute, so that they are not searched or copied with the list.
  for (const rest of document.querySelectorAll(".rest")) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "more" });
    button.dataset.more = rest.dataset.more;
    button.addEventListener("click", () => button.remove());
    rest.after(button);
  }

  const opened = [];
  window.addEventListener("beforeprint", () => {
    opened.push(...document.querySelectorAll("details:not([open])"));
    for (const fold of opened) fold.open = true;
  });
  window.addEventListener("afterprint", () => {
    for (const fold of opened.splice(0)) fold.open = false;
  });
})();
