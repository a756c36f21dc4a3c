// What every page does: filter a table by one of its columns, and open the folds for printing.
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

  const opened = [];
  window.addEventListener("beforeprint", () => {
    opened.push(...document.querySelectorAll("details:not([open])"));
    for (const fold of opened) fold.open = true;
  });
  window.addEventListener("afterprint", () => {
    for (const fold of opened.splice(0)) fold.open = false;
  });
})();
