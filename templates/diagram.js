// Zooming and panning the diagram, and finding a rule in it. The frame scrolls, so a finger, the
// wheel and the arrow keys pan it as they would a page.
window.diagramView = (() => {
  const section = document.getElementById("diagram");
  const frame = section?.querySelector(".frame");
  // A user's template may have no frame.
  if (!frame) return undefined;
  const svg = frame.querySelector("svg");
  const [naturalWidth, naturalHeight] = [svg.width, svg.height].map((side) => side.baseVal.value);
  // Box i is [the index of its parent, the ids of the rules that end or are folded in it].
  const boxes = JSON.parse(frame.dataset.boxes);
  const READABLE = 0.9; // the scale at which the type is 8 points
  const [LARGEST_FIT, LARGEST, STEP] = [1.15, 3, 1.4];
  const [MARGIN, LEAST_HEIGHT] = [48, 220]; // in pixels
  let isFitted = true;

  const scale = () => svg.getBoundingClientRect().width / naturalWidth;

  // The tree always fits across. It fits the window's height too, if it can still be read then.
  function fittedScale() {
    const byHeight = Math.max((innerHeight - MARGIN) / naturalHeight, READABLE);
    return Math.min((frame.offsetWidth - 2) / naturalWidth, byHeight, LARGEST_FIT);
  }

  function fit() {
    isFitted = true;
    frame.style.height = "";
    frame.classList.remove("zoomed");
    svg.style.width = `${Math.floor(naturalWidth * fittedScale())}px`;
  }

  // Keeps the point of the tree that is under `at` where it is. That is the middle by default.
  function zoomTo(wanted, at) {
    if (wanted <= fittedScale()) return fit();
    const [before, room] = [svg.getBoundingClientRect(), frame.getBoundingClientRect()];
    const [top, bottom] = [Math.max(room.top, 0), Math.min(room.bottom, innerHeight)];
    const { x, y } = at ?? { x: room.left + room.width / 2, y: (top + bottom) / 2 };
    if (isFitted) frame.style.height = `${Math.max(room.height, 0.6 * innerHeight)}px`;
    isFitted = false;
    frame.classList.add("zoomed");
    svg.style.width = `${naturalWidth * Math.min(wanted, LARGEST)}px`;
    const after = svg.getBoundingClientRect();
    const growth = after.width / before.width;
    frame.scrollBy(after.left + (x - before.left) * growth - x, after.top + (y - before.top) * growth - y);
  }

  function boxOf(ruleId) {
    return document.getElementById(`tree-box-${boxes.findIndex(([, ids]) => ids.includes(ruleId))}`);
  }

  // A leaf's decision is at its right end, so that end is kept in view.
  const pastRightEdge = (box) => box.getBoundingClientRect().right - frame.getBoundingClientRect().left - frame.clientWidth + 4;

  // Shows a box in readable type. The page stays still, since someone may be typing in the form,
  // so the frame shrinks to what the window has room for.
  function reveal(box) {
    if (!box) return;
    if (scale() < READABLE - 0.01) zoomTo(READABLE);
    const { top } = frame.getBoundingClientRect();
    const room = innerHeight - Math.max(top, 0);
    if (box.getBoundingClientRect().bottom > innerHeight && room < frame.offsetHeight && room > 0) {
      frame.style.height = `${Math.max(room, LEAST_HEIGHT)}px`;
    }
    const [inner, outer] = [box.getBoundingClientRect(), frame.getBoundingClientRect()];
    const down = (inner.top + inner.bottom - outer.top - Math.min(outer.bottom, top + Math.max(room, LEAST_HEIGHT))) / 2;
    frame.scrollBy(pastRightEdge(box), down);
  }

  // Goes to a box from elsewhere on the page.
  function visit(box) {
    if (!box) return;
    fit();
    if (scale() < READABLE - 0.01) zoomTo(READABLE);
    box.scrollIntoView({ block: "center" });
    frame.scrollBy(pastRightEdge(box), 0);
  }

  function mark(ruleIds) {
    for (const box of frame.querySelectorAll(".found")) box.classList.remove("found");
    for (const id of ruleIds) boxOf(id)?.classList.add("found");
  }

  const actions = { "+": () => zoomTo(scale() * STEP), "-": () => zoomTo(scale() / STEP), 0: fit };
  const tools = section.querySelector(".zoom");
  tools.hidden = false;
  tools.addEventListener("click", (event) => actions[event.target.value]?.());
  frame.addEventListener("keydown", (event) => {
    // With Ctrl, these keys zoom the whole page.
    if (!event.ctrlKey && !event.metaKey) actions[event.key === "=" ? "+" : event.key]?.();
  });
  frame.addEventListener("dblclick", (event) => zoomTo(scale() * STEP, event));
  // A pinch on a touchpad arrives as the wheel with Ctrl.
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomTo(scale() * STEP ** Math.max(-1, Math.min(-event.deltaY / 50, 1)), event);
  }, { passive: false });

  let pinch;
  const spread = ([a, b]) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  frame.addEventListener("touchstart", ({ touches }) => {
    if (touches.length === 2) pinch = scale() / spread(touches);
  }, { passive: true });
  frame.addEventListener("touchmove", (event) => {
    if (event.touches.length !== 2) return;
    if (event.cancelable) event.preventDefault();
    const [a, b] = event.touches;
    zoomTo(pinch * spread(event.touches), { x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2 });
  }, { passive: false });

  let grab;
  frame.addEventListener("mousedown", ({ x, y, target }) => {
    // The frame itself is the target on its scroll bars.
    grab = target === frame ? null : { x, y, left: frame.scrollLeft, top: frame.scrollTop };
  });
  window.addEventListener("mousemove", ({ x, y, buttons }) => {
    if (buttons !== 1) grab = null;
    if (!grab) return;
    grab.isDrag ||= Math.hypot(x - grab.x, y - grab.y) > 4;
    frame.scrollTo(grab.left + grab.x - x, grab.top + grab.y - y);
  });
  frame.addEventListener("dragstart", (event) => event.preventDefault());
  // A drag that ends on a leaf must not follow its link.
  frame.addEventListener("click", (event) => grab?.isDrag && event.preventDefault());

  window.addEventListener("resize", () => isFitted && fit());
  fit();
  return { boxOf, reveal, visit, fit, mark };
})();
