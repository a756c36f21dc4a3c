// Builds elements. Text is always added as text, so that nothing in a user's file becomes markup.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

const WORDS = JSON.parse($("#words").textContent);

/** Give a message of the page's language, with its {named} places filled in. */
export function word(name, values = {}) {
  return WORDS[name].replace(/\{(\w+)\}/g, (_, place) => values[place]);
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replace an element's children. Empty ones are skipped, so `condition && child` works. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Fill a table whose first row and first column are headings. */
export function fillTable(table, [headings, ...rows]) {
  const line = ([name, ...cells]) =>
    html("tr", {}, html("th", { scope: "row", title: name }, name), cells.map((cell) => html("td", {}, cell)));
  return fill(
    table,
    html("thead", {}, html("tr", {}, headings.map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, rows.map(line)),
  );
}

/** Show a text in an element, or hide the element if there is none. */
export function say(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

export const flags = (texts) => texts.map((text) => html("p", { class: "flag" }, text));
export const fileLink = (name) => html("a", { href: `files/${name}`, target: "_blank", rel: "noopener" }, name);
export const badge = ({ decision, decisionWord }) => html("span", { class: `badge ${decision}` }, decisionWord);
