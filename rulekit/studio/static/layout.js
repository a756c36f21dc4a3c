// Places a tree's nodes from left to right, with a row for each leaf, and shares out the room that there is.

const COLUMN = { least: 108, most: 210, gap: 14 };
const LEAF = { least: 220, most: 560 }; // the width of the deepest
const ROW = { least: 35, most: 52, gap: 3 };

const within = ({ least, most }, value) => Math.max(least, Math.min(most, value));

/**
 * Give each node that is shown its left edge, its middle, its width and its greatest height, and give the size
 * of the whole. The leaves end on one line, so that their decisions can be read down the page.
 */
export function layOut(root, childrenOf, room) {
  const shown = [];
  (function visit(node) {
    shown.push(node);
    childrenOf(node).forEach(visit);
  })(root);
  const leaves = shown.filter((node) => !childrenOf(node).length);
  const depth = Math.max(...leaves.map((leaf) => leaf.depth));
  // A tree that must shrink to fit one way has more room the other way.
  const fitting = Math.min(room.width / (depth * COLUMN.least + LEAF.least), room.height / (leaves.length * ROW.least));
  const scale = within({ least: room.leastScale, most: 1 }, fitting);
  const column = within(COLUMN, (room.width / scale - LEAF.least) / (depth || 1));
  const row = within(ROW, room.height / scale / leaves.length);
  const width = depth * column + within(LEAF, room.width / scale - depth * column);

  const places = new Map();
  let top = 0; // of the next leaf's row
  (function place(node) {
    const [children, x, first] = [childrenOf(node), node.depth * column, top];
    const box = { x, y: top + row / 2, width: width - x, height: row - ROW.gap };
    places.set(node, box);
    if (!children.length) return void (top += row);
    children.forEach(place);
    box.y = (places.get(children[0]).y + places.get(children.at(-1)).y) / 2;
    box.width = column - COLUMN.gap;
    box.height = 2 * Math.min(box.y - first, top - box.y) - ROW.gap; // it keeps to the rows of its own leaves
  })(root);
  return { places, width, height: top };
}
