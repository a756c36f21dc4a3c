// Holds what the server last said, and which node is chosen. The views listen for changes.
//
// Nodes are renumbered by every step, so the page knows a node by its `key`: the positions of the
// branches that lead to it, such as "0.1.0".

const listeners = { book: [], choice: [], hits: [] };

export const store = { book: null, byKey: new Map(), chosenKey: "0", hits: null };

export const on = (event, listener) => listeners[event].push(listener);
const emit = (event) => listeners[event].forEach((listener) => listener());

export const chosen = () => store.byKey.get(store.chosenKey);
export const isWithin = (key, topKey) => `${key}.`.startsWith(`${topKey}.`);

export function setBook(book) {
  for (const node of book.nodes) {
    node.children = [];
    node.parent = book.nodes[node.parent] ?? null;
    node.key = node.parent ? `${node.parent.key}.${node.parent.children.push(node) - 1}` : "0";
  }
  store.book = book;
  store.byKey = new Map(book.nodes.map((node) => [node.key, node]));
  store.hits = null;
  store.chosenKey = nearestKey(store.chosenKey);
  emit("book");
  emit("choice");
}

export function choose(key) {
  if (key === store.chosenKey) return;
  store.chosenKey = key;
  sessionStorage.setItem("chosen", key);
  emit("choice");
}

/** Set the hits of the rule that is being tried, by node. */
export function setHits(hits) {
  store.hits = hits;
  emit("hits");
}

/** A node that was pruned away passes the choice to its nearest ancestor. */
function nearestKey(key) {
  while (key && !store.byKey.has(key)) key = key.split(".").slice(0, -1).join(".");
  return key || "0";
}

store.chosenKey = sessionStorage.getItem("chosen") ?? "0";
