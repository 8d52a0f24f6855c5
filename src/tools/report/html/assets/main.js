// Draws the page from the view, and turns clicks and keys into changes of the view.

const MOST_HOSTS = 500;

/** What is on the page now. */
let drawn = { filters: null, cases: [], chosen: undefined };

function draw() {
  const view = currentView();
  const filters = fragmentOf({ ...view, case: "" });
  let { cases } = drawn;
  if (filters !== drawn.filters) {
    const anyState = matching(view);
    cases = anyState.filter((c) => !view.state || c.state === view.state);
    markFilters(view, anyState);
    markGrid(view);
    drawPlots(cases);
  }
  const chosen = view.case ? run.cases.find((c) => c.name === view.case) : cases[0];
  drawList(view, cases, chosen);
  drawCase(chosen, view.case);
  drawn = { filters, cases, chosen };
}

function choose(index) {
  const c = drawn.cases[index];
  if (c) go({ case: c.name }, { replace: true });
}

/** After a link was followed. The case may be above the window or, in a narrow one, below it. */
function revealCase() {
  const { top } = byId("case").getBoundingClientRect();
  if (currentView().case && (top < 0 || top > innerHeight * 0.7)) byId("case").scrollIntoView();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return go({ ...NO_FILTERS, case: "" });
  if (event.target === byId("search") && event.key === "Enter") return byId("list").querySelector("a")?.focus();
  if (event.target.matches("input, select")) return;
  const arrows = byId("list").contains(event.target) ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { j: 1, k: -1, ...arrows }[event.key];
  if (event.key === "/") byId("search").focus();
  else if (step) choose(drawn.cases.indexOf(drawn.chosen) + step);
  else return;
  event.preventDefault();
}

function switchTheme() {
  const root = document.documentElement;
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
}

function drawHosts() {
  const row = ([name, host]) =>
    [name, host.address, host.instance_type ?? "–", host.arch, host.kernel, emulatedMark(host.emulated) || "real"];
  show("hosts",
    table(["Host", "Address", "Instance type", "Architecture", "Kernel", "Device"], run.hosts.slice(0, MOST_HOSTS).map(row)),
    run.hosts.length > MOST_HOSTS && note(`And ${grouped(run.hosts.length - MOST_HOSTS)} more: see run.json.`));
}

const on = (id, event, listener) => byId(id).addEventListener(event, listener);
on("search", "input", ({ target }) => go({ search: target.value, case: "" }, { replace: true }));
on("clear", "click", () => go({ ...NO_FILTERS, case: "" }));
on("previous", "click", () => choose(pageStart(drawn.cases, drawn.chosen) - PAGE_CASES));
on("next", "click", () => choose(pageStart(drawn.cases, drawn.chosen) + PAGE_CASES));
on("lines", "change", () => drawPlots(drawn.cases));
on("theme", "click", switchTheme);
addEventListener("keydown", onKey);
addEventListener("viewchange", draw);
addEventListener("hashchange", () => {
  draw();
  revealCase();
});

show("about", `${run.fabcheck} · run started ${run.started}`);
show("lines", Object.entries({ ...FACETS, name: "case" }).map(([value, label]) => el("option", { value }, label)));
byId("lines").value = "provider";
byId("no-script").replaceWith(...run.unfit.map((text) => el("p", { class: "reason fail" }, text)));
byId("theme").hidden = document.querySelector("main").hidden = false;
drawGrid();
drawHeatMap();
drawFilters();
drawHosts();
draw();
revealCase();
