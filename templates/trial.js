{% include "numbers.js" %}

// The form that decides one applicant. It runs the decision plan that export/trial.py wrote.
(() => {
  const form = document.getElementById("trial");
  if (!form) return;
  const data = JSON.parse(form.querySelector("script").textContent);
  const { inputs, plan, outline, boxes, words, notes, deriving } = data;
  const readNumber = numberReader(data.grammar);
  const answers = new Map(plan.answers.map((answer) => [answer.id, answer]));
  const DEFAULT = answers.get(plan.default);
  const OUTPUTS = ["rule", "answer", "score", "risk", "terms", "reason", "note"];
  // OTHER is a level that is not on the list, or text where a number should be.
  const [BLANK, OTHER] = [Symbol(), Symbol()];

  function addField(input) {
    const label = document.createElement("label");
    const field = document.createElement(input.levels ? "select" : "input");
    if (input.levels) {
      const labels = new Map(Object.entries(input.labels));
      const levels = input.levels.map((level) => labels.get(level) ?? level);
      const texts = [`(${words.blank})`, ...levels, `(${words.other})`];
      field.append(...texts.map((text) => new Option(text)));
    } else {
      // No `inputMode`: a phone's decimal keypad may have no minus.
      field.placeholder = [words.blank, ...input.words.map(([word]) => word)].join(", ");
    }
    field.dataset.column = input.name;
    label.append(input.title, field);
    form.querySelector(".inputs").append(label);
    return field;
  }

  // Gives the value that the tests see, and the text that a note quotes.
  function readField(input, field) {
    if (input.levels) {
      const value = [BLANK, ...input.levels, input.other ?? OTHER][field.selectedIndex];
      return { value, text: field.value, isOther: field.selectedIndex > input.levels.length };
    }
    const { number, text, isFraction } = readNumber(field.value, input);
    if (number === undefined) return { value: text ? OTHER : BLANK, text, isFraction };
    return { value: number, text: String(number) };
  }

  // Calculates a derived input from the cells of its parts, as schema.derive does.
  function derive(formula, cells) {
    let isUnreadable = false;
    function calculate({ column, number, operator, operands }) {
      if (column !== null) {
        const at = inputs.findIndex((input) => input.name === column);
        const [{ special, unseen, accepted }, { value }] = [inputs[at], cells[at]];
        if (value === BLANK || special.includes(value)) return NaN;
        const isKnown = value !== OTHER && !unseen.includes(value);
        if (isKnown && accepted[0] <= value && value <= accepted[1]) return value;
        isUnreadable = true;
        return NaN;
      }
      if (operator === null) return number;
      const [left, right] = operands.map(calculate);
      const quotient = right === 0 ? NaN : left / right;
      return { "+": left + right, "-": left - right, "*": left * right, "/": quotient }[operator];
    }
    const result = Math.round(calculate(formula) * deriving.scale) / deriving.scale;
    if (isUnreadable) return { value: deriving.unknown };
    return Number.isNaN(result) ? { value: BLANK } : { value: result, text: String(result) };
  }

  function isInRange(value, range) {
    const isTooLow = value <= range.above || value < range.at_least;
    const isTooHigh = value >= range.below || value > range.at_most;
    return !isTooLow && !isTooHigh; // a comparison with an absent limit is false
  }

  // A test leaves out whatever is empty or false.
  function evaluate(test, value) {
    if (value === BLANK) return test.blank;
    if (test.in) return test.in.includes(value);
    if (test.not_in) return !test.not_in.includes(value);
    if (value === OTHER) return test.text;
    if (test.values?.includes(value)) return true;
    return test.ranges?.some((range) => isInRange(value, range)) && !test.except?.includes(value);
  }

  function runScorecard(card, passes) {
    if (card.unknown.some((step) => passes(step.if))) return null;
    const matched = card.rules.filter((rule) => passes(rule.if));
    const score = matched.reduce((sum, rule) => sum + rule.points, card.base);
    const band = card.bands.find(({ from = -Infinity }) => score >= from);
    const losses = matched.filter((rule) => rule.points < 0).sort((a, b) => a.points - b.points);
    return {
      answer: answers.get(band.then),
      risk: 1 / (1 + card.odds * 2 ** ((score - card.score) / card.double)),
      score,
      matchedIds: matched.map(({ rule }) => rule),
      reason: losses.slice(0, card.most_reasons).map((rule) => rule.reason).join("; "),
    };
  }

  // The positions of the inputs that sent an applicant to the default rule.
  function unknownInputs(passes) {
    for (const group of plan.suspects) {
      const possible = group.filter((rule) => passes(rule.notFalse));
      const unknown = possible.flatMap((rule) => rule.unknown).filter((at) => passes([at]));
      if (unknown.length) return unknown.map((at) => plan.tests[at].column);
    }
    return [];
  }

  // Gives the key of a note's template, as scoring/notes.py chooses it.
  function causeOf(input, { value, isFraction }) {
    if (input.formula && [BLANK, deriving.unknown].includes(value)) return "not_derived";
    if (value === BLANK) return "blank";
    if (input.levels) return "new_level";
    if (value === OTHER) return isFraction ? "fraction" : "text";
    return input.unseen.includes(value) ? "unseen_code" : "beyond";
  }

  function noteFor(cells, causes) {
    const write = (at, key) => {
      const fields = { ...inputs[at].fields, value: cells[at].text };
      return notes[key].replace(/\{(\w+)\}/g, (_, name) => fields[name]);
    };
    if (!causes) {
      const others = plan.noteOrder.filter((at) => cells[at].isOther && inputs[at].notesOther);
      return others.map((at) => write(at, "other")).join(" ");
    }
    const blamed = plan.noteOrder.filter((at) => causes.includes(at));
    return blamed.map((at) => write(at, causeOf(inputs[at], cells[at]))).join(" ") || notes.gap;
  }

  // The first group that has a reason for the applicant gives them all, each code once.
  function codedReasons(answer, passes) {
    for (const group of plan.reasonGroups.filter((each) => each.answers.includes(answer.id))) {
      const met = group.reasons.filter((reason) => passes(reason.if));
      const isFirst = (reason) => met.find(({ code }) => code === reason.code) === reason;
      if (met.length) return met.filter(isFirst).slice(0, plan.mostCodes);
    }
    return [];
  }

  function codeItem({ code, text }) {
    const item = document.createElement("li");
    item.append(Object.assign(document.createElement("b"), { textContent: code }), ` ${text}`);
    return item;
  }

  function decide(cells, passes) {
    const scored = plan.scorecard && runScorecard(plan.scorecard, passes);
    const answer = answers.get(plan.steps.find((step) => passes(step.if))?.then);
    const decision = answer ? { answer, risk: answer.risk, score: scored?.score } : scored;
    if (decision && decision.answer !== DEFAULT) return { ...decision, note: noteFor(cells, null) };
    return { answer: DEFAULT, risk: DEFAULT.risk, note: noteFor(cells, unknownInputs(passes)) };
  }

  // Highlights a picture's parts from the root down to these rules. Each of `rows` is [the index
  // of its parent, the ids of its rules], and the id of each of its parts ends on its own index.
  function lightPicture(rows, parts, ruleIds) {
    const lit = new Set();
    rows.forEach(([, rules], row) => {
      if (!rules.some((id) => ruleIds.includes(id))) return;
      for (let at = row; at !== null; at = rows[at][0]) lit.add(at);
    });
    for (const part of document.querySelectorAll(`#diagram :is(${parts})`)) {
      part.classList.toggle("lit", lit.has(Number(part.id.split("-").at(-1))));
    }
  }

  function lightPaths(ruleIds) {
    const isFilledIn = fields.some((field) => field.selectedIndex ?? field.value);
    document.getElementById("diagram")?.classList.toggle("tried", isFilledIn);
    lightPicture(boxes, "[id^=tree-box-], [id^=tree-edge-]", ruleIds);
    lightPicture(outline, "[id^=branch-], [id^=leaf-]", ruleIds);
  }

  // Fills in the outputs, and returns the ids of the rules that took part in the decision.
  function show() {
    const cells = fields.map((field, at) => readField(inputs[at], field));
    for (const { formula } of inputs.slice(fields.length)) cells.push(derive(formula, cells));
    const results = plan.tests.map((test) => evaluate(test, cells[test.column].value));
    const passes = (tests) => tests.every((at) => results[at]);
    const decision = decide(cells, passes);
    const codes = codedReasons(decision.answer, passes);
    form.querySelector(".codes")?.replaceChildren(...codes.map(codeItem));
    const { rule, answer, score, risk, terms, reason, note } = form.elements;
    rule.value = decision.answer.id;
    answer.value = decision.answer.words;
    answer.className = `badge ${decision.answer.decision ?? ""}`;
    score.value = decision.score ?? "";
    risk.value = decision.risk === null ? "" : `${(100 * decision.risk).toFixed(1)}%`;
    terms.value = decision.answer.loanTerms;
    for (const output of [score, risk, terms]) output.parentElement.hidden = !output.value;
    reason.value = decision.reason || decision.answer.reason;
    note.value = decision.note;
    return [decision.answer.id, ...(decision.matchedIds ?? [])];
  }

  const fields = inputs.filter((input) => !input.formula).map(addField);
  form.hidden = !fields.length;
  // A user may have replaced the form's template.
  const lacking = OUTPUTS.filter((name) => !form.elements[name]);
  if (lacking.length) {
    form.textContent = `${words.lacking} ${lacking.join(", ")}`;
    return;
  }
  const update = () => lightPaths(show());
  form.addEventListener("input", update);
  // A reset, and Back from another page, change the entries just after their events.
  form.addEventListener("reset", () => setTimeout(update));
  window.addEventListener("pageshow", () => setTimeout(update));
  form.addEventListener("submit", (event) => event.preventDefault());
  show();
})();
