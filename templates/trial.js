{% include "numbers.js" %}

// The form that decides one applicant. It runs the decision plan that export/trial.py wrote.
(() => {
  const form = document.getElementById("trial");
  if (!form) return;
  const data = JSON.parse(form.querySelector("script").textContent);
  const { inputs, plan, boxes, words, notes, deriving } = data;
  const readNumber = numberReader(data.grammar);
  const answers = new Map(plan.answers.map((answer) => [answer.id, answer]));
  const DEFAULT = answers.get(plan.default);
  const OUTPUTS = ["rule", "answer", "score", "risk", "terms", "reason", "note"];
  // OTHER is a level that is not on the list, or text where a number should be.
  const [BLANK, OTHER] = [Symbol(), Symbol()];

  // Lets a line break at the joints of a long name, as the `breakable` filter does.
  function breakable(text) {
    const pieces = text.split(/(\S{21,})/).map((part, at) => (at % 2 ? part.split(new RegExp(data.joints)) : [part]));
    return pieces.flatMap((word) => word.flatMap((piece, at) => (at ? [document.createElement("wbr"), piece] : [piece])));
  }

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
    const title = document.createElement("span");
    title.append(...breakable(input.title));
    label.append(title, field);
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

  // Words just what is true of the applicant, as scoring/adverse_reasons.py does.
  function wordReason(reason, cells, passes, note) {
    if (reason.met) {
      const wordFact = ({ column, blank, values, other }) =>
        cells[column].value === BLANK ? blank : (new Map(values).get(cells[column].value) ?? other);
      return reason.met.map((at) => wordFact(plan.facts[at])).join(words.and);
    }
    if (reason.unmet) {
      const failed = reason.unmet.filter((_, at) => !passes([reason.if[at]]));
      const text = failed.length === 1 ? failed[0][0] : failed.map(([, bracketed]) => bracketed).join(words.and);
      return words.unmet.replace("{condition}", () => text);
    }
    return reason.isNote ? note : reason.text;
  }

  // The first group that has a reason for the applicant gives them all, each code or text once.
  function reasonsFor({ answer, note }, cells, passes) {
    for (const group of plan.reasonGroups.filter((each) => each.answers.includes(answer.id))) {
      let found = group.reasons.filter((reason) => passes(reason.if) !== reason.negated);
      if (group.nearestOnly) {
        const against = ({ rule }) => found.filter((reason) => reason.rule === rule).length;
        const nearest = group.reasons.reduce((best, each) => (against(each) < against(best) ? each : best));
        found = found.filter((reason) => reason.rule === nearest.rule);
      }
      const worded = found.map((reason) => ({ code: reason.code, text: wordReason(reason, cells, passes, note) }));
      const key = ({ code, text }) => code ?? text;
      const isFirst = (reason) => worded.find((each) => key(each) === key(reason)) === reason;
      if (worded.length) return worded.filter(isFirst).slice(0, plan.mostReasons);
    }
    return [];
  }

  function reasonItem({ code, text }) {
    const [item, wording] = [document.createElement("li"), document.createElement("span")];
    if (code) item.append(Object.assign(document.createElement("b"), { textContent: code }), " ");
    wording.append(...breakable(text));
    item.append(wording);
    return item;
  }

  function decide(cells, passes) {
    const scored = plan.scorecard && runScorecard(plan.scorecard, passes);
    const answer = answers.get(plan.steps.find((step) => passes(step.if))?.then);
    const decision = answer ? { answer, risk: answer.risk, score: scored?.score } : scored;
    if (decision && decision.answer !== DEFAULT) return { ...decision, note: noteFor(cells, null) };
    return { answer: DEFAULT, risk: DEFAULT.risk, note: noteFor(cells, unknownInputs(passes)) };
  }

  // Highlights the diagram from the root down to these rules, and shows the first of them. Each of
  // `boxes` is [the index of its parent, the ids of its rules], and its parts' ids end on its index.
  function lightPaths(ruleIds) {
    const isFilledIn = fields.some((field) => field.selectedIndex ?? field.value);
    const diagram = document.getElementById("diagram");
    const wasTried = diagram?.classList.contains("tried");
    diagram?.classList.toggle("tried", isFilledIn);
    const lit = new Set();
    boxes.forEach(([, rules], box) => {
      if (!rules.some((id) => ruleIds.includes(id))) return;
      for (let at = box; at !== null; at = boxes[at][0]) lit.add(at);
    });
    for (const part of document.querySelectorAll("[id^=tree-box-], [id^=tree-edge-]")) {
      part.classList.toggle("lit", lit.has(Number(part.id.split("-").at(-1))));
    }
    if (isFilledIn) window.diagramView?.reveal(diagramView.boxOf(ruleIds[0]));
    else if (wasTried) window.diagramView?.fit();
  }

  // Fills in the outputs, and returns the ids of the rules that took part in the decision.
  function show() {
    const cells = fields.map((field, at) => readField(inputs[at], field));
    for (const { formula } of inputs.slice(fields.length)) cells.push(derive(formula, cells));
    const results = plan.tests.map((test) => evaluate(test, cells[test.column].value));
    const passes = (tests) => tests.every((at) => results[at]);
    const decision = decide(cells, passes);
    const reasons = reasonsFor(decision, cells, passes);
    const { rule, answer, score, risk, terms, reason, note } = form.elements;
    rule.value = decision.answer.id;
    answer.value = decision.answer.words;
    answer.className = `badge ${decision.answer.decision ?? ""}`;
    score.value = decision.score ?? "";
    risk.value = decision.risk === null ? "" : `${(100 * decision.risk).toFixed(1)}%`;
    terms.value = decision.answer.loanTerms;
    for (const output of [score, risk, terms]) output.parentElement.hidden = !output.value;
    reason.replaceChildren(...breakable(decision.reason || decision.answer.reason));
    note.replaceChildren(...breakable(decision.note));
    form.querySelector(".codes")?.replaceChildren(...reasons.map(reasonItem));
    const [list, costs] = [form.querySelector(".reasons"), form.querySelector(".costs")];
    if (list && costs) {
      // The list says what is true of this applicant, so it takes the place of the rule's reason.
      // The default rule's may be only the note, which is shown anyway.
      list.hidden = reasons.every(({ code, text }) => !code && text === decision.note);
      reason.hidden = !list.hidden;
      costs.hidden = !(decision.answer.decision === "approve" && decision.reason);
    }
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
  // On a phone the diagram is under the form, and out of sight.
  form.querySelector(".find")?.addEventListener("click", () => window.diagramView?.visit(diagramView.boxOf(form.elements.rule.value)));
  show();
})();
