{% include "diagram.js" %}

// Sorting, filtering, and the links between a rule and its leaf. The table is complete without them.
(() => {
  const table = document.getElementById("rule-table");
  const form = document.getElementById("filters");
  if (!table || !form) return;
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.querySelectorAll("th[data-sorts]")];
  const diagram = document.getElementById("diagram");
  // A user's template may have no such button.
  const restore = form.elements.restore ?? document.createElement("button");

  const order = form.elements.order ?? document.createElement("select");

  function sortBy(heading, sign = heading.ariaSort === "ascending" ? -1 : 1) {
    order.value = `${headings.indexOf(heading)} ${sign}`;
    headings.forEach((each) => (each.ariaSort = null));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      // Points and decisions share a column, but are not on one scale.
      const apart = ("points" in b.dataset) - ("points" in a.dataset);
      if (apart) return apart;
      if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent);
      const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
    };
    table.tBodies[0].append(...[...rows].sort(compare));
    restore.hidden = false;
  }

  // Numbers match with or without the commas between their thousands.
  const plain = (text) => text.toLowerCase().replace(/(?<=\d),(?=\d)/g, "").replace(/\s+/g, " ");
  const idOf = (row) => row.cells[0].textContent;

  function filter() {
    const { words, decision, flagged, shown } = form.elements;
    const wanted = plain(words.value.trim());
    for (const row of rows) {
      const text = plain(`${idOf(row)} ${row.cells[2].textContent} ${row.dataset.names ?? ""}`);
      row.hidden =
        !text.includes(wanted) ||
        Boolean(decision?.value && decision.value !== row.dataset.decision) ||
        Boolean(flagged?.checked && !("flagged" in row.dataset));
    }
    for (const rest of table.querySelectorAll(".rest")) {
      rest.classList.toggle("found", wanted !== "" && plain(rest.textContent).includes(wanted));
    }
    const found = rows.filter((row) => !row.hidden);
    const n = found.length;
    window.diagramView?.mark(n < rows.length ? found.map(idOf) : []);
    shown.value =
      n < rows.length ? shown.dataset.words.replace("{shown}", n).replace("{all}", rows.length) : "";
  }

  function showAll() {
    const chosen = order.value;
    form.reset();
    order.value = chosen;
    filter();
  }

  function restoreOrder() {
    headings.forEach((each) => (each.ariaSort = null));
    table.tBodies[0].append(...rows);
    [restore.hidden, order.value] = [true, ""];
  }

  const targetOf = (link) => link.getAttribute("href") ?? link.getAttribute("xlink:href");
  const leafOf = (link) => link.closest("[id^=tree-box-]");

  // Points a rule's link at its leaf, or at the box into which it is folded.
  function aimAtLeaf(event) {
    const link = event.target.closest("tbody th a");
    if (!link || !diagram) return;
    const row = link.closest("tr");
    link.hash = (window.diagramView?.boxOf(idOf(row)) ?? diagram).id;
    history.replaceState(null, "", `#${row.id}`);
  }

  function leaveLeaf(event) {
    const link = event.target.closest("a");
    if (!link || !leafOf(link) || !targetOf(link) || event.defaultPrevented) return;
    if (document.getElementById(targetOf(link).slice(1))?.hidden) showAll();
    // Back must find the leaf by name, since showing more rules moves it down the page.
    history.replaceState(null, "", `#${leafOf(link).id}`);
  }

  function centreLeaf() {
    const leaf = document.getElementById(location.hash.slice(1));
    if (leaf && leafOf(leaf)) window.diagramView?.visit(leaf);
  }

  for (const [at, heading] of headings.entries()) {
    // A phone shows cards with no headings, so it sorts by a list.
    const title = rows[0].cells[heading.cellIndex].dataset.label ?? heading.textContent;
    order.append(new Option(`${title} ↑`, `${at} 1`), new Option(`${title} ↓`, `${at} -1`));
    // Not a button element, which Chromium drops from the headers that it repeats in print.
    heading.tabIndex = 0;
    heading.addEventListener("click", () => sortBy(heading));
    heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
  }
  form.hidden = false;
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  order.addEventListener("input", () => {
    const [at, sign] = order.value.split(" ").map(Number);
    order.value ? sortBy(headings[at], sign) : restoreOrder();
  });
  restore.addEventListener("click", restoreOrder);
  table.addEventListener("click", aimAtLeaf);
  diagram?.addEventListener("click", leaveLeaf);
  // These wait for the browser, which after Back restores the scrolling and the form's entries.
  window.addEventListener("hashchange", () => setTimeout(centreLeaf));
  window.addEventListener("pageshow", () => setTimeout(filter));
  // A printed book needs every rule.
  window.addEventListener("beforeprint", showAll);
  // On paper nothing shows that the rules were sorted, and their order may be what decides.
  window.addEventListener("beforeprint", restoreOrder);
})();
