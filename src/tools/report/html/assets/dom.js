// Builds elements and formats numbers. Strings only ever become text nodes or attribute values.

const byId = (id) => document.getElementById(id);

/** Sets attributes, `on...` listeners and children. What is false, null or undefined is left out. */
function fill(node, attributes, children) {
  const present = (value) => value !== false && value !== null && value !== undefined;
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (present(value)) node.setAttribute(name, value);
  }
  node.replaceChildren(...children.flat(Infinity).filter(present));
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const show = (id, ...children) => fill(byId(id), {}, children);
const note = (...children) => el("p", { class: "note" }, children);

function table(headings, rows, kind) {
  const head = el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)));
  const body = rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell))));
  return el("div", { class: "scroll" }, el("table", { class: kind }, el("thead", {}, head), el("tbody", {}, body)));
}

/** Takes a string of digits too, so that a counter keeps all of them. */
const grouped = (integer) => BigInt(integer).toLocaleString("en-US");
const figure = (number) =>
  number >= 1000 ? grouped(Math.round(number)) : number.toLocaleString("en-US", { maximumSignificantDigits: 4 });
const plural = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

function size(bytes) {
  const unit = [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]].find(([, one]) => bytes && bytes % one === 0);
  return unit ? `${bytes / unit[1]} ${unit[0]}` : `${figure(bytes)} B`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
