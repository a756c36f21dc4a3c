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

  function sortBy(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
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
    restore.hidden = true;
  }

  const targetOf = (link) => link.getAttribute("href") ?? link.getAttribute("xlink:href");
  const leafOf = (link) => link.closest("[id^=tree-box-], [id^=leaf-]");

  // Points a rule's link at its leaf in whichever picture shows. A folded rule has none.
  function aimAtLeaf(event) {
    const link = event.target.closest("tbody th a");
    if (!link || !diagram) return;
    const anchor = `#${link.closest("tr").id}`;
    const back = [...diagram.querySelectorAll("a")].find(
      (each) => targetOf(each) === anchor && each.getBoundingClientRect().width > 0,
    );
    link.hash = back ? leafOf(back).id : diagram.id;
    history.replaceState(null, "", anchor);
  }

  function leaveLeaf(event) {
    const link = event.target.closest("a");
    if (!link || !leafOf(link)) return;
    if (document.getElementById(targetOf(link).slice(1))?.hidden) showAll();
    // Back must find the leaf by name, since showing more rules moves it down the page.
    history.replaceState(null, "", `#${leafOf(link).id}`);
  }

  function centreLeaf() {
    const leaf = document.getElementById(location.hash.slice(1));
    if (leaf && leafOf(leaf)) leaf.scrollIntoView({ block: "center", inline: "nearest" });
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
