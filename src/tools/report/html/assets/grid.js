// The compatibility grid: a row for each setting, and a column for each pair of libfabric versions.

function gridCell(key, cases, label) {
  if (!cases) return el("td", { class: "empty" }, "no case");
  const counts = tally(cases);
  const [worst, ...others] = counts.map(([state, count]) => `${grouped(count)} ${STATES[state].word}`);
  const state = counts[0][0];
  const choose = () => {
    const chosen = currentView().cell !== key;
    go({ ...NO_FILTERS, cell: chosen ? key : "", case: "" });
    if (chosen) byId("cases").scrollIntoView({ block: "start" });
  };
  const spoken = `${label}: ${[worst, ...others].join(", ")}`;
  return el("td", {},
    el("button", { class: state, "data-cell": key, "aria-label": spoken, title: spoken, onclick: choose },
      el("b", {}, `${STATES[state].sign} ${worst}`),
      others.length > 0 && el("small", {}, others.join(", "))));
}

function cellLabel(key) {
  const [row, column] = key.split(".");
  return [...(run.grid.rows[row] ?? []), run.grid.columns[column]].filter(Boolean).join(", ");
}

function drawGrid() {
  const { headings, rows, columns, caveat } = run.grid;
  const cells = groupBy(run.cases, (c) => c.cell);
  const emulatedRows = new Set(run.cases.filter((c) => c.emulated).map((c) => c.cell?.split(".")[0]));
  const head = el("tr", {},
    headings.map((heading) => el("th", { scope: "col" }, heading)),
    emulatedRows.size > 0 && el("th", { scope: "col" }, "Device"),
    columns.map((column) => el("th", { scope: "col", class: "version" }, el("small", {}, "libfabric"), column || "not known")));
  const body = rows.map((labels, row) =>
    el("tr", { class: row > 0 && rows[row - 1][0] !== labels[0] && "first" },
      labels.map((label) => el("th", { scope: "row" }, label || "–")),
      emulatedRows.size > 0 && el("td", {}, emulatedMark(emulatedRows.has(`${row}`))),
      columns.map((_, column) => `${row}.${column}`).map((key) => gridCell(key, cells.get(key), cellLabel(key)))));
  byId("compatibility").hidden = rows.length === 0;
  show("grid",
    el("div", { class: "card scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body))),
    columns.some((column) => column.includes("←")) && note("Unlike versions read server ← client."),
    run.cases.some((c) => c.state === "xfail") && note("An xfail is a case that is known to fail, and did."),
    caveat && note(caveat));
}

function markGrid(view) {
  for (const button of byId("grid").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.dataset.cell === view.cell);
  }
}
