// Sorting and filtering. The table is complete without them.
(() => {
  const table = document.getElementById("rule-table");
  const form = document.getElementById("filters");
  if (!table || !form) return;
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.querySelectorAll("th[data-sorts]")];

  function sortBy(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    headings.forEach((each) => (each.ariaSort = null));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent);
      const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
    };
    table.tBodies[0].append(...[...rows].sort(compare));
  }

  function filter() {
    const { words, decision, flagged, shown } = form.elements;
    const wanted = words.value.trim().toLowerCase();
    for (const row of rows) {
      const text = `${row.cells[0].textContent} ${row.cells[2].textContent}`.toLowerCase();
      row.hidden =
        !text.includes(wanted) ||
        Boolean(decision?.value && decision.value !== row.dataset.decision) ||
        Boolean(flagged?.checked && !("flagged" in row.dataset));
    }
    const n = rows.filter((row) => !row.hidden).length;
    shown.value =
      n < rows.length ? shown.dataset.words.replace("{shown}", n).replace("{all}", rows.length) : "";
  }

  function showAll() {
    form.reset();
    filter();
  }

  function restoreOrder() {
    headings.forEach((each) => (each.ariaSort = null));
    table.tBodies[0].append(...rows);
  }

  for (const heading of headings) {
    // Not a button element, which Chromium drops from the headers that it repeats in print.
    heading.tabIndex = 0;
    heading.addEventListener("click", () => sortBy(heading));
    heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
  }
  form.hidden = false;
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  // A leaf's link needs its row, and a printed book needs every rule.
  document.getElementById("diagram")?.addEventListener("click", showAll);
  window.addEventListener("beforeprint", showAll);
  // On paper nothing shows that the rules were sorted, and their order may be what decides.
  window.addEventListener("beforeprint", restoreOrder);
})();
