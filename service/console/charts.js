// A line chart and a table, for the model's page.

import { html, svg } from "./dom.js";

const PLOT = { width: 480, height: 130, left: 46, right: 8, top: 10, bottom: 22 };

/** `points` are [x, y] pairs in order of x; `ends` label the two ends of the x axis. */
export function lineChart(points, { label, ends, floor }) {
  const values = points.map(([, y]) => y);
  const low = floor ?? Math.min(...values);
  const high = Math.max(...values) > low ? Math.max(...values) : low + 1;
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const [right, base] = [PLOT.width - PLOT.right, PLOT.height - PLOT.bottom];
  const across = (x) => PLOT.left + ((x - first) / (last - first || 1)) * (right - PLOT.left);
  const up = (y) => base - ((y - low) / (high - low)) * (base - PLOT.top);
  const line = points.map(([x, y]) => `${across(x)},${up(y)}`).join(" ");
  const rules = [low, (low + high) / 2, high].map((y) => [
    svg("line", { x1: PLOT.left, x2: right, y1: up(y), y2: up(y) }),
    svg("text", { x: PLOT.left - 8, y: up(y) + 4, "text-anchor": "end" }, String(+y.toPrecision(3))),
  ]);
  const drawing = svg(
    "svg",
    {
      viewBox: `0 0 ${PLOT.width} ${PLOT.height}`,
      role: "img",
      "aria-label": `${label}, ending at ${+values.at(-1).toPrecision(3)}`,
    },
    rules,
    svg("polygon", { points: `${PLOT.left},${base} ${line} ${across(last)},${base}` }),
    svg("polyline", { points: line }),
    svg("circle", { cx: across(last), cy: up(values.at(-1)), r: 3.5 }),
    svg("text", { x: PLOT.left, y: PLOT.height - 4 }, ends[0]),
    svg("text", { x: right, y: PLOT.height - 4, "text-anchor": "end" }, ends[1]),
  );
  return html("figure", { class: "chart" }, html("figcaption", {}, label), drawing);
}

/** The first cell of each row is its heading. Rows whose place is `marked` stand out. */
export function table(headings, rows, marked) {
  const head = html(
    "tr",
    {},
    headings.map((heading) => html("th", { scope: "col" }, heading)),
  );
  const body = rows.map(([name, ...cells], place) =>
    html(
      "tr",
      { class: place === marked ? "marked" : undefined },
      html("th", { scope: "row" }, name),
      cells.map((cell) => html("td", {}, cell)),
    ),
  );
  return html("div", { class: "table" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}
