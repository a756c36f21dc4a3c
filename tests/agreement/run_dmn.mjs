// Evaluates the decision "answer" of a DMN file for each applicant on standard input.
// dmn-moddle reads the file and feelin evaluates every expression. Only the hit policies are ours.
import { readFileSync } from "node:fs";
import { DmnModdle } from "dmn-moddle";
import { evaluate, unaryTest } from "@bpmn-io/feelin";

const { rootElement, warnings } = await new DmnModdle().fromXML(readFileSync(process.argv[2], "utf8"));
if (warnings.length) throw new Error(warnings[0].message);
const elements = new Map(rootElement.drgElement.map((each) => [`#${each.id}`, each]));

const known = new Map();
function passes(test, value) {
  const key = JSON.stringify([test, value]);
  if (!known.has(key)) known.set(key, unaryTest(test, { "?": value }).value === true);
  return known.get(key);
}

// feelin parses an expression at every call, so each is evaluated once for the values that it names.
const results = new Map();
function evaluated(text, context = {}) {
  const named = Object.entries(context).filter(([name]) => text.includes(name));
  const key = JSON.stringify([text, named], (_, each) => (typeof each === "number" ? [`${each}`] : each));
  if (!results.has(key)) results.set(key, evaluate(text, context).value);
  return results.get(key);
}

function fromTable(table, context) {
  const values = table.get("input").map((each) => evaluated(each.inputExpression.text, context));
  const hits = table.rule.filter((rule) =>
    rule.get("inputEntry").every((entry, at) => passes(entry.text, values[at])),
  );
  const outputs = (rule) =>
    Object.fromEntries(table.output.map((o, at) => [o.name, evaluated(rule.outputEntry[at].text)]));
  return { FIRST: () => outputs(hits[0]), "RULE ORDER": () => hits.map(outputs) }[table.hitPolicy]();
}

function valueOf(element, found) {
  if (element.name in found) return found[element.name];
  const context = {};
  for (const need of element.get("informationRequirement")) {
    const needed = elements.get((need.requiredInput ?? need.requiredDecision).href);
    context[needed.name] = valueOf(needed, found);
  }
  const logic = element.decisionLogic;
  return (found[element.name] = logic.rule ? fromTable(logic, context) : evaluated(logic.text, context));
}

const applicants = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(applicants.map((each) => valueOf(elements.get("#answer"), each))));
