// Pans and zooms the tree, by mouse, trackpad and buttons.

import { $ } from "./dom.js";

const MARGIN = { top: 10, right: 12, bottom: 48, left: 12 };
const SCALE = { least: 0.1, readable: 0.55, fitted: 1.1, most: 2 };
const DRAG_PIXELS = 4; // a shorter drag is a click

const canvas = $("#canvas");
const view = { x: 0, y: 0, scale: 1 };
let isSteered = false; // once the analyst has panned or zoomed, the view is theirs

function draw({ glides }) {
  $("#tree").classList.toggle("glides", glides);
  $("#tree").style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

export function pan(dx, dy, glides = false) {
  isSteered = true;
  shift(dx, dy, glides);
}

function shift(dx, dy, glides = false) {
  view.x += dx;
  view.y += dy;
  draw({ glides });
}

/** Keep a node still on screen though the layout has moved it. */
export function follow(from, to) {
  shift((from.x - to.x) * view.scale, (from.y - to.y) * view.scale);
}

export function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(SCALE.most, Math.max(SCALE.least, view.scale * factor));
  view.x = x - ((x - view.x) * scale) / view.scale;
  view.y = y - ((y - view.y) * scale) / view.scale;
  view.scale = scale;
  isSteered = true;
  draw({ glides: false });
}

/** Show the whole tree, however small that makes it. */
export function fit() {
  fitAbove(SCALE.least, true);
  isSteered = view.scale < SCALE.readable;
}

/** Show as much of the tree as stays readable, unless the analyst has chosen the view. */
export function refit({ glides }) {
  if (!isSteered) fitAbove(SCALE.readable, glides);
}

export const room = () => ({
  width: canvas.clientWidth - MARGIN.left - MARGIN.right,
  height: canvas.clientHeight - MARGIN.top - MARGIN.bottom,
  leastScale: SCALE.readable,
});

function fitAbove(least, glides) {
  const { offsetWidth: width, offsetHeight: height } = $("#tree");
  const { width: roomX, height: roomY } = room();
  view.scale = Math.max(least, Math.min(SCALE.fitted, roomX / width, roomY / height));
  view.x = MARGIN.left + Math.max(0, roomX - width * view.scale) / 2;
  view.y = MARGIN.top + (roomY - height * view.scale) / 2;
  draw({ glides });
}

/** Pan as little as will bring a box of the tree into view. If it is too large, its start is shown. */
export function reveal({ left, top, right, bottom }) {
  const needed = (start, end, low, high) => Math.max(low - start, Math.min(0, high - end));
  const [x, y] = [(value) => view.x + value * view.scale, (value) => view.y + value * view.scale];
  shift(
    needed(x(left), x(right), MARGIN.left, canvas.clientWidth - MARGIN.right),
    needed(y(top), y(bottom), MARGIN.top, canvas.clientHeight - MARGIN.bottom),
    true,
  );
}

const isOnControl = (event) => event.target.closest(".float, footer, nav");

canvas.addEventListener("pointerdown", (down) => {
  if (down.button !== 0 || isOnControl(down)) return;
  let last = down;
  const drag = new AbortController();
  const move = (event) => {
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (last === down && Math.hypot(dx, dy) < DRAG_PIXELS) return;
    canvas.setPointerCapture(down.pointerId); // so that the drag does not end in a click on a node
    pan(dx, dy);
    last = event;
  };
  window.addEventListener("pointermove", move, { signal: drag.signal });
  for (const end of ["pointerup", "pointercancel"]) {
    window.addEventListener(end, () => drag.abort(), { signal: drag.signal });
  }
});

canvas.addEventListener(
  "wheel",
  (event) => {
    if (isOnControl(event)) return;
    event.preventDefault();
    const box = canvas.getBoundingClientRect();
    const speed = event.ctrlKey ? 0.01 : 0.0015; // a pinch arrives as a small turn with Ctrl held
    zoom(Math.exp(-event.deltaY * speed), event.clientX - box.left, event.clientY - box.top);
    pan(-event.deltaX, 0);
  },
  { passive: false },
);
$("#zoom-in").addEventListener("click", () => zoom(1.25));
$("#zoom-out").addEventListener("click", () => zoom(0.8));
$("#zoom-fit").addEventListener("click", () => fit());
