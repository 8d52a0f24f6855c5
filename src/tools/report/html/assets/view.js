// The run, and what the reader has chosen of it. The choice lives in the URL's fragment.

const run = JSON.parse(byId("run").textContent);

/** Worst first. Each has a sign and a word, so that colour is never the only signal. */
const STATES = {
  fail: { sign: "✕", word: "fail" },
  error: { sign: "!", word: "error" },
  flaky: { sign: "↻", word: "flaky" },
  // An expected failure ranks as worse than a pass, so that its cell of the grid does not look clean.
  xfail: { sign: "◆", word: "xfail" },
  pass: { sign: "✓", word: "pass" },
  skip: { sign: "–", word: "skip" },
};
const FACETS = { instance_type: "instance type", provider: "provider", libfabric: "libfabric", suite: "suite" };
const FILTERS = ["search", "state", "cell", ...Object.keys(FACETS)];
const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, ""]));

const worstFirst = Object.keys(STATES).flatMap((state) => run.cases.filter((c) => c.state === state));
for (const c of run.cases) {
  const words = [c.name, c.reason, c.hint, c.suite, c.setting, c.instance_type, c.tags, c.protocol];
  c.haystack = [...words, Object.values(c.axes)].flat().join("\n").toLowerCase();
}

function currentView() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([...FILTERS, "case"].map((name) => [name, fragment.get(name) ?? ""]));
}

const fragmentOf = (view) => `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;

/** Changes the view. With `replace` it adds no step to the browser's history, as typing should not. */
function go(change, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", fragmentOf({ ...currentView(), ...change }));
  dispatchEvent(new Event("viewchange"));
}

/** The cases that every filter but the verdict's lets through. */
function matching(view) {
  const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
  const exact = ["cell", ...Object.keys(FACETS)].filter((name) => view[name]);
  return worstFirst.filter(
    (c) => exact.every((name) => c[name] === view[name]) && words.every((word) => c.haystack.includes(word)),
  );
}

/** Each state that occurs and its count, worst first. */
function tally(cases) {
  const groups = groupBy(cases, (c) => c.state);
  return Object.keys(STATES).filter((state) => groups.has(state)).map((state) => [state, groups.get(state).length]);
}

const badge = (state) => el("span", { class: `badge ${state}` }, `${STATES[state].sign} ${STATES[state].word}`);
const emulatedMark = (emulated) => emulated && el("span", { class: "mark" }, "emulated");
