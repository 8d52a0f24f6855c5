// Plots against message size. Emulated and real cases never share one.

const PLOT = { width: 620, height: 280, left: 84, right: 30, top: 14, bottom: 30 };
const MOST_SIZES = 100;
const MOST_PROTOCOLS = 12;
/** A shape for each line, as well as a colour. There are no more lines than shapes. */
const SHAPES = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  "M-4-4h8v8h-8z",
  "M0-5l5 9h-10z",
  "M0-5l5 5l-5 5l-5-5z",
  "M0 5l5-9h-10z",
  "M-2-5h4v3h3v4h-3v3h-4v-3h-3v-4h3z",
];
const MEASURES = [
  { name: "Bandwidth", unit: "MB/s" },
  { name: "Latency", unit: "µs" },
  { name: "Round trip", unit: "µs" },
  { name: "Copy time", unit: "µs" },
];

/** The one measure that a row is of, and its value. */
function measured(row, c) {
  // A latency test prints a rate too, but with one message in flight that is no bandwidth.
  if ("latency_us" in row) return { name: "Latency", value: row.latency_us };
  if (c.fabtests_pingpong) return { name: "Latency", value: row.usec_per_xfer };
  if ("req" in row) return { name: "Round trip", value: row.p50_us ?? row.mean_us };
  if ("p50_us" in row) return { name: "Copy time", value: row.p50_us };
  return { name: "Bandwidth", value: row.mb_per_sec };
}

const ascending = (a, b) => a - b;

/** Evenly spread over the sorted `items`, with both ends. */
function thinned(items, most) {
  if (items.length <= most) return items;
  return Array.from({ length: most }, (_, i) => items[Math.round((i * (items.length - 1)) / (most - 1))]);
}

/** A logarithmic axis. Empty messages stand one step left of one byte. */
function sizeAxis(points) {
  const all = [...new Set(points.map((point) => point.bytes))].sort(ascending);
  const power = (bytes) => Math.log2(Math.max(bytes, 0.5));
  const low = Math.floor(power(all[0]));
  const high = Math.max(Math.ceil(power(all.at(-1))), low + 1);
  const span = PLOT.width - PLOT.left - PLOT.right - 16;
  const x = (bytes) => PLOT.left + 16 + ((power(bytes) - low) / (high - low)) * span;
  const ticks = [];
  for (let at = low; at <= high; at += Math.ceil((high - low) / 7)) {
    const bytes = Math.floor(2 ** at);
    ticks.push(
      svg("line", { class: "rule", x1: x(bytes), x2: x(bytes), y1: PLOT.top, y2: PLOT.height - PLOT.bottom }),
      svg("text", { x: x(bytes), y: PLOT.height - 10, "text-anchor": "middle" }, size(bytes)));
  }
  const caveat = all.length > MOST_SIZES ? ` It shows ${MOST_SIZES} of ${grouped(all.length)} sizes.` : "";
  return { x, ticks, caveat, sizes: new Set(thinned(all, MOST_SIZES)) };
}

const level = (y, label) => [
  svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.width - PLOT.right, y1: y, y2: y }),
  svg("text", { x: PLOT.left - 6, y: y + 4, "text-anchor": "end" }, label),
];

function plotCard(title, emulated, drawing, ...below) {
  return el("figure", { class: "card plot" },
    el("figcaption", {}, title, " ", emulatedMark(emulated)),
    svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "group", "aria-label": title }, drawing),
    below);
}

function speedPlot(measure, cases, emulated, lineOf) {
  const points = cases
    .filter((c) => c.state === "pass" || c.state === "flaky")
    .flatMap((c) => c.results.map((row) => ({ line: (lineOf(c) || "other") + (row.table ? `, table ${row.table}` : ""), bytes: row.bytes, ...measured(row, c) })))
    .filter((point) => point.name === measure.name && point.bytes >= 0 && point.value > 0);
  if (points.length === 0) return null;
  const lines = [...groupBy(points, (point) => point.line)];
  const drawn = lines.slice(0, SHAPES.length);
  const shown = drawn.flatMap(([, own]) => own);
  const { x, ticks, sizes, caveat } = sizeAxis(shown);
  const decades = shown.map((point) => Math.log10(point.value)).sort(ascending);
  const low = Math.floor(decades[0]);
  const high = Math.max(Math.ceil(decades.at(-1)), low + 1);
  const floor = PLOT.height - PLOT.bottom;
  const y = (value) => floor - ((Math.log10(value) - low) / (high - low)) * (floor - PLOT.top);
  const levels = [];
  for (let at = low; at <= high; at += Math.ceil((high - low) / 6)) levels.push(level(y(10 ** at), figure(10 ** at)));

  const draw = ([name, own], index) => {
    const bySize = [...groupBy(own.filter((point) => sizes.has(point.bytes)), (point) => point.bytes)];
    const steps = bySize.sort(([a], [b]) => a - b).map(([bytes, same]) => {
      const values = same.map((point) => point.value).sort(ascending);
      return { bytes, values, median: (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2 };
    });
    return svg("g", { class: `series-${index}` },
      svg("polyline", { points: steps.map((step) => `${x(step.bytes)},${y(step.median)}`).join(" ") }),
      steps.map(({ bytes, values, median }) => [
        svg("line", { class: "range", x1: x(bytes), x2: x(bytes), y1: y(values[0]), y2: y(values.at(-1)) }),
        svg("path", { d: SHAPES[index], transform: `translate(${x(bytes)} ${y(median)})` },
          svg("title", {}, `${name}, ${size(bytes)}: ${figure(median)} ${measure.unit}, ${plural(values.length, "result")}`)),
      ]));
  };
  const key = ([name], index) =>
    el("span", {}, svg("svg", { viewBox: "-6 -6 12 12", class: `series-${index}` }, svg("path", { d: SHAPES[index] })), name);
  return plotCard(`${measure.name}, ${measure.unit}`, emulated, [ticks, levels, drawn.map(draw)],
    el("div", { class: "legend" }, drawn.map(key), lines.length > drawn.length && `and ${lines.length - drawn.length} not drawn`),
    note(emulated && "These are speeds of software on the test machine, not of EFA. ",
      "A mark is the median of the cases that passed, and its bar their range.", caveat));
}

function protocolPlot(cases, emulated) {
  // Counters cover a whole case, so only one with a single size pins its protocol to a size.
  const points = cases
    .filter((c) => c.results.length > 0 && c.results.every((row) => row.bytes === c.results[0].bytes))
    .flatMap((c) => c.protocol.map((protocol) => ({ c, protocol, bytes: c.results[0].bytes })))
    .filter((point) => point.bytes >= 0)
    .sort((a, b) => a.bytes - b.bytes);
  if (points.length === 0) return null;
  const { x, ticks, sizes, caveat } = sizeAxis(points);
  const lanes = [...groupBy(points, (point) => point.protocol)].slice(0, MOST_PROTOCOLS);
  const floor = PLOT.height - PLOT.bottom;
  const lane = ([protocol, own], index) => {
    const y = floor - ((index + 0.5) / lanes.length) * (floor - PLOT.top);
    const mark = ([bytes, same]) => {
      const sure = same.find((point) => point.c.protocol.length === 1);
      const link = { href: fragmentOf({ ...currentView(), case: (sure ?? same[0]).c.name }), tabindex: -1 };
      return svg("a", link,
        svg("circle", { class: sure ? "sure" : "unsure", cx: x(bytes), cy: y, r: 6 },
          svg("title", {}, `${protocol}, ${size(bytes)}: ${plural(same.length, "case")}`)));
    };
    return [level(y, protocol), [...groupBy(own.filter((point) => sizes.has(point.bytes)), (point) => point.bytes)].map(mark)];
  };
  return plotCard("Protocol", emulated, [ticks, lanes.map(lane)],
    note("What the counters show. A hollow mark is one of several that they cannot tell apart.", caveat));
}

function drawPlots(cases) {
  const plots = [...groupBy(cases, (c) => c.emulated)].flatMap(([emulated, own]) => [
    ...MEASURES.map((measure) => speedPlot(measure, own, emulated, (c) => c[byId("lines").value])),
    protocolPlot(own, emulated),
  ]);
  show("plots", plots.some(Boolean) ? plots : note("None of these cases has results to plot."));
}
