// The form that decides one applicant. It runs the decision plan that export/trial.py wrote.
(() => {
  const form = document.getElementById("trial");
  if (!form) return;
  const { inputs, plan, outline, words } = JSON.parse(form.querySelector("script").textContent);
  const DEFAULT = plan.answers.at(-1);
  const NUMERAL = /^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$/;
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
      Object.assign(field, { inputMode: "decimal", placeholder: words.blank });
    }
    field.dataset.column = input.name;
    label.append(input.title, field);
    form.querySelector(".inputs").append(label);
    return field;
  }

  function readField(input, field) {
    if (input.levels) return [BLANK, ...input.levels, OTHER][field.selectedIndex];
    const text = field.value.trim();
    if (!text) return BLANK;
    return NUMERAL.test(text) ? Number(text) : OTHER;
  }

  function isInSpan(value, { low, high, lowClosed, highClosed }) {
    const isAbove = low === null || value > low || (lowClosed && value === low);
    const isBelow = high === null || value < high || (highClosed && value === high);
    return isAbove && isBelow;
  }

  function evaluate(test, value) {
    if (value === BLANK) return test.blank;
    if (test.levels) return test.levels.includes(value) !== test.negated;
    if (value === OTHER) return test.text;
    if (test.values.includes(value)) return true;
    return Boolean(test.span) && isInSpan(value, test.span) && !test.without.includes(value);
  }

  function firstMatch(steps, passes) {
    const step = steps.find(({ tests }) => passes(tests));
    return step && plan.answers[step.answer];
  }

  function runScorecard({ terms, scale, bands, costly, mostReasons }, passes) {
    if (terms.some((term) => passes(term.notFalse) && !passes(term.tests))) return null;
    const matched = terms.filter((term) => passes(term.tests));
    const score = matched.reduce((sum, term) => sum + term.points, scale.base);
    const band = bands.findLast(({ floor }) => floor === null || score >= floor);
    const matchedIds = matched.map((term) => term.id);
    const losses = costly.filter((rule) => matchedIds.includes(rule.id)).slice(0, mostReasons);
    return {
      answer: plan.answers[band.answer],
      risk: 1 / (1 + scale.odds * 2 ** ((score - scale.score) / scale.double)),
      score,
      matchedIds,
      reason: losses.map((rule) => rule.reason).join("; "),
    };
  }

  function runBody(passes) {
    if (plan.body.terms) return runScorecard(plan.body, passes);
    const answer = firstMatch(plan.body.steps, passes);
    return answer && { answer, risk: answer.risk };
  }

  // The titles of the inputs that sent an applicant to the default rule.
  function unknownInputs(passes) {
    for (const group of plan.suspects) {
      const possible = group.filter((rule) => passes(rule.notFalse));
      const unknown = possible.flatMap((rule) => rule.unknown).filter((at) => passes([at]));
      const causes = new Set(unknown.map((at) => inputs[plan.tests[at].input]));
      if (causes.size) return [...causes].map((input) => input.title);
    }
    return [];
  }

  function decide(values) {
    const results = plan.tests.map((test) => evaluate(test, values[test.input]));
    const passes = (tests) => tests.every((at) => results[at]);
    let decision = runBody(passes) ?? { answer: DEFAULT, risk: DEFAULT.risk };
    const override = firstMatch(plan.overrides, passes);
    if (override) decision = { answer: override, risk: decision.risk, score: decision.score };
    if (decision.answer !== DEFAULT) return decision;
    const needed = unknownInputs(passes).join(", ");
    const reason = needed && words.needs.replace("{columns}", () => needed);
    return { answer: DEFAULT, risk: DEFAULT.risk, reason };
  }

  // Highlights the diagram's rows from the root down to these rules.
  // Each row of the outline is [the index of its parent, the ids of its rules].
  function lightPaths(ruleIds) {
    const lit = new Set();
    outline.forEach(([, rules], row) => {
      if (!rules.some((id) => ruleIds.includes(id))) return;
      for (let at = row; at !== null; at = outline[at][0]) lit.add(at);
    });
    document.querySelector("#diagram svg")?.classList.add("tried");
    for (const part of document.querySelectorAll("#diagram :is([id^=branch-], [id^=leaf-])")) {
      part.classList.toggle("lit", lit.has(Number(part.id.split("-")[1])));
    }
  }

  // Fills in the outputs, and returns the ids of the rules that took part in the decision.
  function show() {
    const decision = decide(inputs.map((input, at) => readField(input, fields[at])));
    const { rule, answer, score, risk, reason } = form.elements;
    rule.value = decision.answer.id;
    answer.value = decision.answer.words;
    answer.className = `badge ${decision.answer.decision ?? ""}`;
    score.value = decision.score ?? "";
    risk.value = decision.risk === null ? "" : `${(100 * decision.risk).toFixed(1)}%`;
    for (const output of [score, risk]) output.parentElement.hidden = !output.value;
    reason.value = decision.reason || decision.answer.reason;
    return [decision.answer.id, ...(decision.matchedIds ?? [])];
  }

  const fields = inputs.map(addField);
  form.hidden = !fields.length;
  form.addEventListener("input", () => lightPaths(show()));
  form.addEventListener("submit", (event) => event.preventDefault());
  show();
})();
