// Places a tree's nodes from left to right, with subtrees packed as closely as they fit.

export const CARD = { width: 188, height: 46 };
const CARD_HEIGHTS = { usual: CARD.height, tall: 62 };
const LONG_NAME = 16; // letters
const LONG_LINE = 25; // letters of a name and its values together
const SMALL_TREE = 25; // nodes, which fit a laptop even on tall cards
const COLUMN_GAP = 26;
const ROW_GAP = 7;

/** Give names of columns a line of their own if they would crowd out the values, and tell whether that was done. */
export function sizeCards(nodes) {
  const isCrowded = ({ branchColumn, branchValues }) =>
    branchColumn.length > LONG_NAME || (nodes.length <= SMALL_TREE && (branchColumn + branchValues).length > LONG_LINE);
  const areTall = nodes.some((node) => node.parent && isCrowded(node));
  CARD.height = areTall ? CARD_HEIGHTS.tall : CARD_HEIGHTS.usual;
  return areTall;
}

/** Give each node that is shown its top left corner, and give the size of the whole. */
export function layOut(root, childrenOf) {
  const offsets = new Map(); // how far each node lies below its parent

  // A subtree's outline is the least and greatest offset from its root, at each depth.
  function outlineOf(node) {
    const children = childrenOf(node);
    const packed = [];
    for (const child of children) {
      const outline = outlineOf(child);
      const needed = outline.slice(0, packed.length).map((span, depth) => packed[depth].bottom - span.top);
      const offset = needed.length ? Math.max(...needed) + CARD.height + ROW_GAP : 0;
      offsets.set(child, offset);
      outline.forEach((span, depth) => {
        packed[depth] = { top: packed[depth]?.top ?? span.top + offset, bottom: span.bottom + offset };
      });
    }
    const middle = children.length ? offsets.get(children.at(-1)) / 2 : 0;
    for (const child of children) offsets.set(child, offsets.get(child) - middle);
    const below = packed.map((span) => ({ top: span.top - middle, bottom: span.bottom - middle }));
    return [{ top: 0, bottom: 0 }, ...below];
  }

  const outline = outlineOf(root);
  const top = Math.min(...outline.map((span) => span.top));
  const bottom = Math.max(...outline.map((span) => span.bottom));
  const places = new Map();
  (function place(node, x, y) {
    places.set(node, { x, y });
    for (const child of childrenOf(node)) place(child, x + CARD.width + COLUMN_GAP, y + offsets.get(child));
  })(root, 0, -top);
  return {
    places,
    width: outline.length * (CARD.width + COLUMN_GAP) - COLUMN_GAP,
    height: bottom - top + CARD.height,
  };
}
