// The filters, and the list of cases. Only one page of it is ever in the document.

const PAGE_CASES = 50;
const MOST_OPTIONS = 200;

function drawFilters() {
  const toggle = (state) => go({ state: currentView().state === state ? "" : state, case: "" });
  show("states", tally(run.cases).map(([state]) =>
    el("button", { class: state, "data-state": state, onclick: () => toggle(state) })));
  const select = ([facet, label]) => {
    const values = [...new Set(run.cases.map((c) => c[facet]))].filter(Boolean).slice(0, MOST_OPTIONS);
    const onchange = ({ target }) => go({ [facet]: target.value, case: "" });
    return values.length > 1 &&
      el("select", { name: facet, "aria-label": label, onchange },
        el("option", { value: "" }, `Any ${label}`),
        values.map((value) => el("option", { value }, value)));
  };
  show("selects", Object.entries(FACETS).map(select));
}

/** `cases` are those that the other filters let through, so each count says what a click would show. */
function markFilters(view, cases) {
  const counts = new Map(tally(cases));
  for (const button of byId("states").children) {
    const { state } = button.dataset;
    button.textContent = `${STATES[state].sign} ${grouped(counts.get(state) ?? 0)} ${STATES[state].word}`;
    button.setAttribute("aria-pressed", state === view.state);
  }
  for (const select of byId("selects").children) select.value = view[select.name];
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("clear").hidden = !FILTERS.some((name) => view[name]);
}

/** The index of the first case on the page that holds `chosen`. */
const pageStart = (cases, chosen) => Math.floor(Math.max(cases.indexOf(chosen), 0) / PAGE_CASES) * PAGE_CASES;

function drawList(view, cases, chosen) {
  const start = pageStart(cases, chosen);
  const page = cases.slice(start, start + PAGE_CASES);
  const list = byId("list");
  const hadFocus = list.contains(document.activeElement);
  const item = (c) =>
    el("li", {},
      el("a", { href: fragmentOf({ ...view, case: c.name }), "aria-current": c === chosen && "true", tabindex: c === chosen || c === page[0] ? 0 : -1 },
        badge(c.state),
        el("span", { class: "name" }, c.name),
        el("small", {}, c.reason ?? c.setting)));
  show("list", page.map(item));
  const range = `${grouped(start + 1)}–${grouped(start + page.length)} of ${plural(cases.length, "case")}`;
  show("shown", cases.length > 0 ? range : "No case matches", view.cell && ` in ${cellLabel(view.cell)}`);
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE_CASES >= cases.length;

  const current = list.querySelector("[aria-current]");
  if (!current) return;
  // Not scrollIntoView, which would move the whole page off the verdict.
  const below = current.offsetTop + current.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, below), current.offsetTop);
  if (hadFocus) current.focus({ preventScroll: true });
}
