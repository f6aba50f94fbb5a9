// All text comes from peers, so it only ever goes into text nodes.
"use strict";
const WIDTH = 800, HEIGHT = 600, MARGIN = 60, SILENT_S = 3, REFRESH_MS = 500, METRES_PER_DEGREE = 111320;
const wanted = { view: "review", page: 0 };
const byId = (id) => document.getElementById(id);

function populate(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => populate(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  populate(document.createElementNS(byId("map").namespaceURI, tag), attributes, children);
const row = (kind, ...cells) => html("tr", { class: kind }, ...cells.map((c) => html("td", {}, ...[c].flat())));
const small = (text) => html("small", {}, text);

function ago(seconds) {
  const [size, unit] = seconds < 90 ? [1, "s"] : seconds < 5400 ? [60, "min"] : [3600, "h"];
  return `${Math.round(seconds / size)} ${unit} ago`;
}

// Returns the pixels for a metre, and a function from a latitude and longitude to pixels.
function projection(places) {
  const [latitude0, longitude0] = places[0], shrink = Math.cos(latitude0 * Math.PI / 180);
  const toMetres = ([latitude, longitude]) =>
    [((longitude - longitude0 + 540) % 360 - 180) * shrink, latitude - latitude0].map((d) => d * METRES_PER_DEGREE);
  const metres = places.map(toMetres);
  const [across, up] = [0, 1].map((axis) => {
    const values = metres.map((place) => place[axis]);
    const low = Math.min(...values), high = Math.max(...values);
    return { middle: (low + high) / 2, extent: Math.max(high - low, 20) };
  });
  const zoom = Math.min((WIDTH - 2 * MARGIN) / across.extent, (HEIGHT - 2 * MARGIN) / up.extent);
  return [zoom, (place) => {
    const [east, north] = toMetres(place);
    return [WIDTH / 2 + (east - across.middle) * zoom, HEIGHT / 2 - (north - up.middle) * zoom];
  }];
}

function searchLayers({ area = [], coverage, goals = {} }, drones, toPixels) {
  const layers = [];
  if (coverage) {
    const [south, west, north, east] = coverage.bounds;
    const [x, y] = toPixels([north, west]), [right, bottom] = toPixels([south, east]);
    const href = `data:image/png;base64,${coverage.png}`;
    layers.push(svg("image", { x, y, width: right - x, height: bottom - y, preserveAspectRatio: "none", href }));
  }
  layers.push(...area.map((ring) => svg("polygon", { points: ring.map(toPixels).join(" ") })));
  for (const drone of drones.filter((d) => Object.hasOwn(goals, d.name))) {
    layers.push(svg("polyline", { points: [drone.place, goals[drone.name]].map(toPixels).join(" ") }));
  }
  return layers;
}

function drawMap(listed, dots, drones, search) {
  const places = [...[...listed, ...dots, ...drones].map((each) => each.place), ...(search.area ?? []).flat()];
  if (search.coverage && !search.area?.length) places.push(search.coverage.bounds.slice(0, 2), search.coverage.bounds.slice(2));
  if (!places.length) {
    byId("map").replaceChildren(svg("text", { x: 20, y: 30 }, "No drone has a position yet."));
    return;
  }
  const [zoom, toPixels] = projection(places);
  const group = ({ place }, kind, ...children) =>
    svg("g", { class: kind, transform: `translate(${toPixels(place).join(" ")})` }, ...children);
  const before = (drone, n) => {
    const [x, y] = toPixels(drone.place);
    return drones.slice(0, n).map((d) => toPixels(d.place)).filter((at) => Math.hypot(at[0] - x, at[1] - y) < 14);
  };
  const bar = 10 ** Math.floor(Math.log10(250 / zoom));
  byId("map").replaceChildren(
    ...searchLayers(search, drones, toPixels),
    ...dots.map((t) => group(t, t.status, svg("circle", { class: "dot", r: 2 }))),
    ...listed.map((t) => group(t, t.status, svg("circle", { class: "area", r: t.uncertainty_m * zoom }))),
    ...listed.map((t) =>
      group(t, t.status, svg("circle", { class: t.in_view ? "in-view" : "", r: 5 }), svg("text", { x: 8, y: -4 }, t.number))),
    ...drones.map((d, n) =>
      group(d, d.age_s > SILENT_S ? "silent" : "drone", svg("path", { d: "M0 -9L9 0L0 9L-9 0Z" }),
        svg("text", { x: 12, y: 5 + 15 * before(d, n).length }, d.name))),
    svg("line", { x1: WIDTH - 20, x2: WIDTH - 20 - bar * zoom, y1: HEIGHT - 14, y2: HEIGHT - 14 }),
    svg("text", { x: WIDTH - 20, y: HEIGHT - 22, "text-anchor": "end" }, `${bar} m`),
  );
}

const percent = (share) => `${Math.round(share * 100)}%`;

function evidence(t) {
  const looks = `${t.looks} ${t.brief ? "glimpse" : "look"}${t.looks > 1 ? "s" : ""}`;
  return `${looks}, best ${percent(t.score)}${t.opinion === null ? "" : `, second opinion ${percent(t.opinion)}`}`;
}

function dismissalNote(t) {
  if (!t.near_dismissed) return [];
  return html("mark", {}, t.near_dismissed === t.id ? "new evidence since it was dismissed" : `near dismissed ${t.near_dismissed}`);
}

const targetRow = (t) => row(
  t.status,
  t.number,
  t.thumbnail ? html("img", { class: "thumbnail", alt: "", src: `data:image/jpeg;base64,${t.thumbnail}` }) : "",
  [`${t.label}, rank ${Math.round(t.rank * 100)}, ${t.status}`, small(evidence(t)), small(t.id), dismissalNote(t)].flat(),
  t.place ? [t.place.map((degrees) => degrees.toFixed(6)).join(", "), small(`within ${t.uncertainty_m.toFixed(1)} m`)] : "no position",
  [t.in_view ? "now" : ago(t.age_s), small(t.seen_by.join(", "))],
  html("div", { class: "pictures" }, ...t.pictures.map((src) =>
    html("a", { href: src, target: "_blank" }, html("img", { alt: "with its surroundings", src })))),
);

const droneRow = (d, states = {}) => row(
  d.age_s > SILENT_S ? "silent" : "",
  d.name,
  d.age_s > SILENT_S ? ago(d.age_s) : "now",
  Object.hasOwn(states, d.name) ? states[d.name] : "",
  d.rung ? `${d.latency_ms.toFixed(1)} ms` : "no frames",
  d.rung.replace("_", " "),
  d.server || "none",
  d.server ? `${d.round_trip_ms.toFixed(0)} ms, ${(d.loss * 100).toFixed(0)}% lost` : "",
  `${d.model} ${d.model_hash.slice(0, 8)}`,
  [d.degraded, d.no_position && `no positions: ${d.no_position}`].filter(Boolean).join("; "),
);

// A row that hasn't changed stays, so that an id in it can be selected and copied.
function showRows(id, rows) {
  const body = byId(id);
  rows.forEach((fresh, n) => {
    const old = body.rows[n];
    if (!old) return body.append(fresh);
    old.className = fresh.className;
    [...fresh.cells].forEach((cell, c) => cell.isEqualNode(old.cells[c]) || old.cells[c].replaceWith(cell));
  });
  while (body.rows.length > rows.length) body.deleteRow(-1);
}

function showNavigation({ counts, page, pages }) {
  for (const button of document.querySelectorAll("[data-view]")) {
    button.textContent = `${button.dataset.name} (${counts[button.dataset.view]})`;
    button.setAttribute("aria-pressed", button.dataset.view === wanted.view);
  }
  wanted.page = page;
  byId("page").textContent = `page ${page + 1} of ${pages}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

function show(review) {
  const { mission, rows, newest, dots, drones, search } = review;
  rows.forEach((target, n) => { target.number = review.first_number + n; });
  newest.forEach((target) => { target.number = "new"; });
  const others = review.counts.review - review.found;
  byId("summary").textContent = `Mission ${mission.name || Number(mission.id.slice(0, 4))}: ` +
    `${review.found} found, ${review.in_view} in view, ` + (others ? `${others} more only glimpsed or without a position, ` : "") +
    `${drones.filter((d) => d.age_s <= SILENT_S).length} of ${drones.length} drones in contact`;
  byId("progress").textContent = search.progress ?? "";
  byId("notice").textContent = review.notice;
  byId("notice").hidden = !review.notice;
  byId("dots-note").textContent = dots.length < review.found ? `Dots are the best ${dots.length} of ${review.found}.` : "";
  showNavigation(review);
  drawMap([...newest, ...rows].filter((t) => t.place), dots, drones.filter((d) => d.place), search);
  showRows("newest", newest.map(targetRow));
  showRows("targets", rows.map(targetRow));
  showRows("drones", drones.map((drone) => droneRow(drone, search.states)));
}

async function refresh() {
  const query = `${new URLSearchParams(wanted)}`;
  try {
    const review = await (await fetch(`review.json?${query}`, { signal: AbortSignal.timeout(5000) })).json();
    if (query === `${new URLSearchParams(wanted)}`) show(review);
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
}

function go(view, page) {
  Object.assign(wanted, { view, page: Math.max(page, 0) });
  refresh();
}
for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => go(button.dataset.view, 0);
byId("previous").onclick = () => go(wanted.view, wanted.page - 1);
byId("next").onclick = () => go(wanted.view, wanted.page + 1);

(async function poll() {
  await refresh();
  setTimeout(poll, REFRESH_MS);
})();
