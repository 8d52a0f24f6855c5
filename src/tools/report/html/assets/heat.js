// The heat map of `fabcheck cluster`: a tile for each host, with a square for each of its devices.

/** The least share of the usual speed for each shade, darkest first. */
const SHADES = [0.9, 0.75, 0.55, 0];
const percent = (share) => `${Math.round(share * 100)}%`;

function shade({ state, relative_speed: speed }) {
  if (state !== "sound") return state;
  return speed === null ? "unrated" : `shade-${SHADES.findIndex((least) => speed >= least)}`;
}

function hostTile([name, devices], state) {
  const square = (device) => {
    const speed = device.relative_speed === null ? "" : `, ${percent(device.relative_speed)} of the usual speed`;
    return el("i", { class: shade(device), title: `${name} ${device.name}: ${device.state}${speed}` });
  };
  return el("a", { class: `tile ${state}`, href: fragmentOf({ case: name }), "aria-label": `${name}: ${STATES[state].word}` },
    el("b", {}, state !== "pass" && `${STATES[state].sign} `, name),
    el("span", { class: "devices" }, devices.map(square)));
}

function drawHeatMap() {
  if (!run.cluster) return;
  const { devices, exclude, notes } = run.cluster;
  const states = new Map(run.cases.map((c) => [c.name, c.state]));
  const keys = [
    ...SHADES.map((least, at) => [`shade-${at}`, least ? `from ${percent(least)}` : "slower"]),
    ["unrated", "sound, speed not compared"], ["suspect", "suspect"], ["untested", "untested"],
  ];
  byId("compatibility").hidden = true;
  byId("cluster").hidden = false;
  show("heat",
    exclude && el("p", { class: "reason fail" }, `Exclude: ${exclude}`),
    el("p", { class: "legend devices" }, keys.map(([kind, label]) => el("span", {}, el("i", { class: kind }), label)),
      emulatedMark(run.cluster.emulated)),
    el("div", { class: "tiles" }, devices.map((host) => hostTile(host, states.get(host[0]) ?? "error"))),
    notes.map((text) => note(`Note: ${text}.`)));
}
