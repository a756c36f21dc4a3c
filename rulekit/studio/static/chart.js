// Draws volume and bad rate along a column, and lets cuts be placed, dragged and removed.

import { fill, svg, word } from "./dom.js";

const PAD = { top: 20, right: 36, bottom: 20, left: 40 };
const APART = 0.6; // of a bar's width, before the bars for codes and blanks
const CHARACTER_WIDTH = 5.8;

/**
 * `shades` has the branch of each bar that is in order, and `cuts` the place and text of each cut.
 * `moveCut(from, to)` is called with places, or null for none.
 */
export function drawChart(box, column, { shades, cuts, moveCut }) {
  const { bins } = column;
  const [width, height] = [box.clientWidth, box.clientHeight];
  if (!width || !bins.length) return fill(box);
  const inOrder = shades.length;
  const gap = bins.length > inOrder ? APART : 0;
  const step = (width - PAD.left - PAD.right) / (bins.length + gap);
  const x = (place) => PAD.left + place * step;
  const left = (index) => x(index + (index >= inOrder ? gap : 0));
  const y = (fraction) => height - PAD.bottom - fraction * (height - PAD.top - PAD.bottom);
  const inset = Math.min(step * 0.12, 6);

  const grid = column.ticks.map(({ at, rows, rate }) => [
    svg("path", { class: "grid", d: `M${PAD.left} ${y(at)}H${width - PAD.right}` }),
    svg("text", { x: PAD.left - 5, y: y(at) + 3.5, "text-anchor": "end" }, rows),
    svg("text", { class: "rate", x: width - PAD.right + 5, y: y(at) + 3.5 }, rate),
  ]);

  const bars = bins.map((bin, index) =>
    svg(
      "g",
      { class: index < inOrder ? `bar shade-${shades[index] % 2}` : "bar apart" },
      svg("title", {}, bin.tooltip),
      svg("rect", { class: "behind", x: left(index), width: step, y: y(1), height: y(0) - y(1) }),
      svg("rect", { x: left(index) + inset, width: step - 2 * inset, y: y(bin.height), height: y(0) - y(bin.height) }),
    ),
  );

  function series(name, field) {
    const points = bins.map((bin, index) => ({ index, at: bin[field] })).filter(({ at }) => at !== null);
    const centre = ({ index, at }) => [left(index) + step / 2, y(at)];
    const joined = column.isOrdered ? points.filter(({ index }) => index < inOrder) : [];
    const dot = ([cx, cy]) => svg("circle", { cx, cy, r: step < 9 ? 1.6 : step < 30 ? 2.6 : 3.6 });
    return svg("g", { class: name }, svg("polyline", { points: joined.map(centre).join(" ") }), points.map(centre).map(dot));
  }

  function labels() {
    const text = (at, words) => svg("text", { x: at, y: height - 6, "text-anchor": "middle" }, words);
    const fitted = (words, room) => {
      const most = Math.floor(room / CHARACTER_WIDTH);
      return words.length <= most ? words : most > 2 ? `${words.slice(0, most - 1)}…` : "";
    };
    const room = (index) => (index === inOrder && index === bins.length - 1 ? Math.max(step, 36) : step);
    const nameOf = (bin) => (bin.kind === "code" ? column.codeLabels[bin.label] : bin.label); // its bar is narrow
    const named = bins.map((bin, index) => bin.kind !== "range" && text(left(index) + step / 2, fitted(nameOf(bin), room(index))));
    const edges = bins.slice(0, inOrder - 1).filter((bin) => bin.kind === "range");
    const widest = Math.max(0, ...edges.map((bin) => bin.highText.length)) * CHARACTER_WIDTH + 10;
    const every = Math.ceil(widest / step);
    const isClear = (index) => !gap || left(inOrder) + step / 2 - x(index + 1) > widest / 2 + 16;
    return [named, edges.map((bin, index) => index % every === 0 && isClear(index) && text(x(index + 1), bin.highText))];
  }

  const edgeAt = (event) => {
    const place = (event.clientX - box.getBoundingClientRect().left - PAD.left) / step;
    return Math.max(1, Math.min(inOrder - 1, Math.round(place)));
  };
  const upright = `M0 ${PAD.top - 4}V${y(0)}`;
  const moveTo = (element, place) => element.setAttribute("transform", `translate(${x(place)})`);

  function handle({ place, text }) {
    const half = Math.max(10, (text.length * CHARACTER_WIDTH) / 2 + 6);
    const element = svg(
      "g",
      { class: "handle" },
      svg("path", { class: "grip", d: upright }),
      svg("path", { d: upright }),
      svg("rect", { x: -half, y: 1, width: 2 * half, height: 15, rx: 4 }),
      svg("text", { y: 12, "text-anchor": "middle" }, text || "↔"),
    );
    moveTo(element, place);
    // The chart may be drawn again during a drag, so the drag is followed on the window.
    element.addEventListener("pointerdown", (down) => {
      down.preventDefault();
      const drag = new AbortController();
      const hasMoved = (event) => inOrder > 1 && Math.abs(event.clientX - down.clientX) > 3;
      const drop = (event) => {
        drag.abort();
        moveCut(place, hasMoved(event) ? edgeAt(event) : null);
      };
      window.addEventListener("pointermove", (event) => hasMoved(event) && moveTo(element, edgeAt(event)), { signal: drag.signal });
      window.addEventListener("pointerup", drop, { signal: drag.signal });
    });
    return element;
  }

  const ghost = svg("path", { class: "ghost", d: upright });
  const plot = svg("g", { class: "plot" }, bars);
  if (inOrder > 1) {
    plot.addEventListener("pointermove", (event) => moveTo(ghost, edgeAt(event)));
    plot.addEventListener("pointermove", () => plot.append(ghost), { once: true }); // it has no place before
    plot.addEventListener("pointerdown", (event) => event.button === 0 && moveCut(null, edgeAt(event)));
  }
  const hint = !cuts.length && inOrder > 1 && svg("text", { x: width / 2, y: 11, "text-anchor": "middle" }, word("hint"));
  const attributes = { width, height, role: "img", "aria-label": bins.map((bin) => bin.tooltip).join("\n") };
  return fill(box, svg("svg", attributes, grid, plot, series("test", "testLine"), series("train", "line"), labels(), hint, cuts.map(handle)));
}
