// The form that decides one applicant. An answer is true, false or null, which means unknown.
(() => {
  const form = document.getElementById("trial");
  if (!form) return;
  const book = JSON.parse(form.querySelector("script").textContent);
  const NUMERAL = /^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$/;
  const [BLANK, STRANGE] = [Symbol(), Symbol()];

  function addField(column) {
    const label = document.createElement("label");
    const field = document.createElement(column.levels ? "select" : "input");
    if (column.levels) {
      const labels = new Map(Object.entries(column.labels));
      const levels = column.levels.map((each) => labels.get(each) ?? each);
      const texts = [`(${book.words.blank})`, ...levels, `(${book.words.other})`];
      field.append(...texts.map((text) => new Option(text)));
    } else {
      Object.assign(field, { inputMode: "decimal", placeholder: book.words.blank });
    }
    field.dataset.column = column.name;
    label.append(column.title, field);
    form.querySelector(".inputs").append(label);
    return field;
  }

  function read(column, field) {
    if (column.levels) return [BLANK, ...column.levels, STRANGE][field.selectedIndex];
    const text = field.value.trim();
    if (!text) return BLANK;
    return NUMERAL.test(text) && !column.unseen.includes(Number(text)) ? Number(text) : STRANGE;
  }

  function test(each, values) {
    const [column, value] = [book.columns[each.column], values[each.column]];
    if (value === BLANK) return each.blank;
    if (column.levels) {
      if (!column.pooled && !each.known.includes(value)) return null;
      return each.levels.includes(value) !== each.complement;
    }
    if (value === STRANGE) return null;
    if (column.special.includes(value)) return each.codes.includes(value);
    return (
      each.numbers &&
      (each.low === null || (each.lowClosed ? value >= each.low : value > each.low)) &&
      (each.high === null || (each.highClosed ? value <= each.high : value < each.high))
    );
  }

  function decide(values) {
    const holds = (rule) => {
      const answers = rule.tests.map((each) => test(each, values));
      return answers.includes(false) ? false : answers.includes(null) ? null : true;
    };
    const unplaced = (rules) => {
      const tests = rules.filter((rule) => holds(rule) === null).flatMap((rule) => rule.tests);
      const needed = tests.filter((each) => test(each, values) === null).map((each) => each.column);
      return { rule: book.default, risk: book.default.risk, needed: [...new Set(needed)] };
    };
    const byRules = () => {
      if (book.scale) {
        if (book.rules.some((rule) => holds(rule) === null)) return unplaced(book.rules);
        const matched = book.rules.filter(holds);
        const score = matched.reduce((sum, rule) => sum + rule.points, book.scale.base);
        const doublings = (score - book.scale.score) / book.scale.double;
        const rule = book.bands.findLast((band) => band.floor === null || score >= band.floor);
        return { rule, risk: 1 / (1 + book.scale.odds * 2 ** doublings), score, matched };
      }
      const rule = book.rules.find(book.kind === "list" ? (each) => holds(each) !== false : holds);
      return rule && holds(rule) ? { rule, risk: rule.risk } : unplaced(rule ? [rule] : book.rules);
    };
    const override = book.overrides.find((rule) => holds(rule) !== false);
    if (!override) return byRules();
    const { risk, score } = byRules();
    return holds(override) ? { rule: override, risk, score } : unplaced([override]);
  }

  function reason({ rule, matched = [], needed = [] }) {
    const names = needed.map((at) => book.columns[at].title).join(", ");
    if (names) return book.words.needs.replace("{columns}", () => names);
    const costly = matched.filter((each) => each.points < 0).sort((a, b) => a.points - b.points);
    return costly.slice(0, book.mostReasons).map((each) => each.reason).join("; ") || rule.reason;
  }

  function light(ids) {
    const lit = new Set();
    book.twigs.forEach(([, rules], twig) => {
      if (!rules.some((id) => ids.includes(id))) return;
      for (let at = twig; at !== null; at = book.twigs[at][0]) lit.add(at);
    });
    document.querySelector("#diagram svg")?.classList.add("tried");
    for (const part of document.querySelectorAll("#diagram :is([id^=branch-], [id^=leaf-])")) {
      part.classList.toggle("lit", lit.has(Number(part.id.split("-")[1])));
    }
  }

  function show() {
    const found = decide(book.columns.map((column, at) => read(column, fields[at])));
    const { rule, answer, score, risk, reason: why } = form.elements;
    rule.value = found.rule.id;
    answer.value = found.rule.answer;
    answer.className = `badge ${found.rule.decision ?? ""}`;
    score.value = found.score ?? "";
    risk.value = found.risk === null ? "" : `${(100 * found.risk).toFixed(1)}%`;
    for (const each of [score, risk]) each.parentElement.hidden = !each.value;
    why.value = reason(found);
    return [found.rule, ...(found.matched ?? [])].map((each) => each.id);
  }

  const fields = book.columns.map(addField);
  form.hidden = !fields.length;
  form.addEventListener("input", () => light(show()));
  form.addEventListener("submit", (event) => event.preventDefault());
  show();
})();
