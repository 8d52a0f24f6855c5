// A case's packets as a sequence diagram. An arrow starts at the side that posted the work request.

const SEQUENCE = { width: 760, time: 62, client: 100, server: 430, top: 34, step: 28 };

function arrowRow(arrow, index) {
  const y = SEQUENCE.top + (index + 0.7) * SEQUENCE.step;
  const forward = arrow.from === "client";
  const [start, end] = forward ? [SEQUENCE.client, SEQUENCE.server] : [SEQUENCE.server, SEQUENCE.client];
  const ahead = forward ? 1 : -1;
  const head = (x, towards) => svg("path", { class: "head", d: `M${x} ${y}l${-8 * towards} -4v8z` });
  const label = `${arrow.kind}${arrow.count > 1 ? ` ×${grouped(arrow.count)}` : ""}${arrow.local ? " (local)" : ""}`;
  const whole = arrow.message_bytes !== null && arrow.message_bytes !== arrow.bytes;
  const begins = arrow.detail.match(/^begins [^,]*/);
  const aside = [size(arrow.bytes), whole && `message of ${size(arrow.message_bytes)}`].filter(Boolean).join(", ");
  return svg("g", { class: `arrow from-${forward ? "client" : "server"}${arrow.kind.startsWith("RDMA") ? " rdma" : ""}` },
    svg("title", {}, arrow.detail),
    svg("text", { class: "dim", x: SEQUENCE.time, y: y + 4, "text-anchor": "end" }, (arrow.at_ns / 1e6).toFixed(3)),
    svg("path", { class: "shaft", d: arrow.local ? `M${start} ${y - 12}h${26 * ahead}V${y}H${start}` : `M${start} ${y}H${end}` }),
    arrow.local ? head(start, -ahead) : head(end, ahead),
    svg("text", { class: "kind", x: (start + end) / 2, y: y - 6, "text-anchor": "middle" }, label),
    svg("text", { class: "dim", x: SEQUENCE.server + 14, y: y + 4 }, aside, begins && ` · ${begins[0].slice("begins ".length)}`));
}

function sequenceDiagram(trace) {
  const height = SEQUENCE.top + (trace.arrows.length + 0.3) * SEQUENCE.step;
  const lifeline = (side) => [
    svg("text", { class: "side", x: SEQUENCE[side], y: 16, "text-anchor": "middle" }, side),
    svg("line", { class: "lifeline", x1: SEQUENCE[side], x2: SEQUENCE[side], y1: 24, y2: height }),
  ];
  return [
    el("div", { class: "scroll tall", tabindex: 0 },
      svg("svg", { class: "sequence", viewBox: `0 0 ${SEQUENCE.width} ${height}`, role: "group", "aria-label": "Packets" },
        svg("text", { class: "dim", x: SEQUENCE.time, y: 16, "text-anchor": "end" }, "ms"),
        ["client", "server"].map(lifeline),
        trace.arrows.map(arrowRow))),
    note("An arrow starts at the side that posted it, so a read's data flows against it.",
      trace.later_packets > 0 && ` ${plural(trace.later_packets, "later packet")} not drawn: see ${trace.file}.`,
      trace.truncated && " The trace is incomplete."),
  ];
}
