// Small SVG charts, and the reliability diagram. Places are percentages of the plot and colours
// come from the style sheet, so a chart follows its width, the theme and the printer by itself.

const TICKS_WANTED = 5;
const range = (bin) => `Confidence ${percent(bin.low)} to ${percent(bin.high)}`;

function shape(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Returns an axis that covers the values, with round ends and ticks. `write` labels a tick.
function axis(title, values, write = (share) => `${+(100 * share).toFixed(2)}%`) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = (most - least || 0.05) / TICKS_WANTED;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough * 0.999);
  const first = Math.floor(least / step + 1e-9);
  const steps = Math.max(Math.ceil(most / step - 1e-9) - first, 1);
  const ticks = Array.from({ length: steps + 1 }, (_, number) => (first + number) * step);
  return { title, ticks, write, place: (value) => (100 * (value / step - first)) / steps };
}

// Draws the axes into an element. Returns the plot, and functions that add a mark to it.
function chart(element, across, up) {
  const left = (x) => `${across.place(x)}%`;
  const top = (y) => `${100 - up.place(y)}%`;
  const plot = shape(
    "svg",
    {},
    ...across.ticks.flatMap((x) => [
      shape("line", { class: "rule", x1: left(x), x2: left(x), y2: "100%" }),
      shape("text", { x: left(x), y: "100%", dy: 18, "text-anchor": "middle" }, across.write(x)),
    ]),
    ...up.ticks.flatMap((y) => [
      shape("line", { class: "rule", y1: top(y), y2: top(y), x2: "100%" }),
      shape("text", { x: -7, y: top(y), dy: 4, "text-anchor": "end" }, up.write(y)),
    ]),
  );
  element.replaceChildren(make("span", { className: "up" }, up.title), plot, make("span", { className: "across" }, across.title));
  const add = (tag, attributes, tip) => plot.appendChild(shape(tag, attributes, ...(tip ? [shape("title", {}, tip)] : [])));
  return {
    plot,
    dot: (className, [x, y], r, tip) => add("circle", { class: `point ${className}`, cx: left(x), cy: top(y), r }, tip),
    bar: (className, [from, to], y, tip) =>
      add("rect", { class: className, x: left(from), y: top(y), width: `${across.place(to) - across.place(from)}%`, height: `${up.place(y)}%` }, tip),
    line(className, points) {
      const path = points.map(([x, y]) => `${across.place(x)},${100 - up.place(y)}`).join(" ");
      add("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }).append(shape("polyline", { class: className, points: path }));
    },
  };
}

function drawReliability(element, bins) {
  const { dot, line } = chart(element, axis("Confidence", [0, 1]), axis("Share right", [0, 1]));
  const largest = Math.max(...bins.map((bin) => bin.rows));
  line("guide", [[0, 0], [1, 1]]);
  line("curve", bins.map((bin) => [bin.confidence, bin.accuracy.value]));
  for (const bin of bins) {
    const { confidence, accuracy, rows } = bin;
    line("interval", [[confidence, accuracy.low], [confidence, accuracy.high]]);
    dot("right", [confidence, accuracy.value], 3 + 5 * Math.sqrt(rows / largest), `${range(bin)}: ${percent(accuracy.value)} of ${count(rows)} are right`);
  }
}
