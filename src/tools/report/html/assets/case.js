// Everything about one case.

const part = (title, ...body) => el("section", {}, el("h4", {}, title), body);
const capitalized = (word) => word[0].toUpperCase() + word.slice(1);
const missing = (file) => note(`${file.missing} Its place in the run folder is ${file.file}`);

function command(line) {
  const text = el("pre", {}, line);
  const copy = async ({ target }) => {
    // The clipboard is closed to a page served over plain HTTP, where the selection still helps.
    getSelection().selectAllChildren(text);
    const copied = await navigator.clipboard?.writeText(line).then(() => true, () => false);
    target.textContent = copied ? "Copied" : "Selected";
  };
  return el("div", { class: "command" }, text, el("button", { onclick: copy }, "Copy"));
}

function assertionRow({ expr, held, sides, values }) {
  const state = held === null ? "error" : held ? "pass" : "fail";
  const found = held && values.length > 0 ? values : [sides, ...values];
  return [badge(state), el("code", {}, expr), found.map((line) => el("div", { class: "values" }, line))];
}

function counterTable(c) {
  const change = (digits) => (digits === null ? "absent" : grouped(digits));
  const rows = c.counters.map(([name, sides]) => [el("code", {}, name), ...sides.map(change)]);
  return [
    rows.length > 0 && table(["Counter", ...c.counter_roles.map(capitalized)], rows, "numbers counters"),
    c.still_counters > 0 && note(`${plural(c.still_counters, "counter")} did not change.`),
  ];
}

function resultTable(c) {
  const columns = [...new Set(c.results.flatMap(Object.keys))];
  const rows = c.results.map((row) => columns.map((name) => (Object.hasOwn(row, name) ? figure(row[name]) : "")));
  return [
    el("div", { class: "scroll tall", tabindex: 0 }, table(columns, rows, "numbers")),
    c.later_results > 0 && note(`${plural(c.later_results, "later row")} not shown or plotted: see run.json.`),
    c.emulated && note("These are speeds of software on the test machine, not of EFA."),
  ];
}

function programPart({ role, host, command: line, ending, log, library }) {
  const output = () => {
    if (log.missing) return missing(log);
    return log.text ? [el("pre", { class: "log", tabindex: 0 }, log.text), note(log.file)] : note("It printed nothing.");
  };
  const title = [`${capitalized(role)} `, el("small", {}, [host, ending].filter(Boolean).join(": "))];
  return part(title, command(line), library && note(`It loaded ${library.path}, SHA-256 ${library.sha256}`), log && output());
}

function drawCase(c, wanted) {
  if (!c) return show("case", note(wanted ? `This run has no case named ${wanted}` : "No case is selected."));
  const facts = [c.suite, `${figure(c.seconds)} s`, ...Object.entries(c.axes).map((axis) => axis.join("=")), ...c.tags];
  show("case",
    el("h3", {}, badge(c.state), " ", el("a", { href: fragmentOf({ case: c.name }), title: "Link to this case" }, c.name)),
    el("p", { class: "setting" }, c.setting),
    el("p", { class: "facts" }, facts.filter(Boolean).map((fact) => el("span", {}, fact))),
    c.reason && el("p", { class: `reason ${c.state}` }, c.reason),
    c.hint && el("p", { class: "hint" }, c.hint),
    c.notes.map((text) => note(text)),
    c.retried.map((reason, index) => el("p", { class: "reason flaky" }, `Try ${index + 1} did not pass: ${reason}`)),
    c.assertions.length > 0 && part("Assertions", table(["Verdict", "Assertion", "Values"], c.assertions.map(assertionRow), "assertions")),
    c.protocol.length > 0 &&
      el("p", {}, "The counters show ", el("b", {}, c.protocol.join(" or ")), c.protocol.length > 1 ? ", and cannot tell which." : "."),
    c.trace && part(["Packets ", emulatedMark(c.emulated)], c.trace.missing ? missing(c.trace) : sequenceDiagram(c.trace)),
    c.counters.length + c.still_counters > 0 && part(["Counters ", emulatedMark(c.emulated)], counterTable(c)),
    c.results.length > 0 && part(["Results ", emulatedMark(c.emulated)], resultTable(c)),
    c.programs.map(programPart),
    c.again !== "" && part("Run it again", command(c.again)));
  byId("case").scrollTop = 0;
  // The end of a log is the likeliest to name the fault.
  for (const log of byId("case").querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
}
