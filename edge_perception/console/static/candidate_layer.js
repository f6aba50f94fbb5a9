// Draws the candidates with their uncertainty, and selects the one that is clicked.
import { STRONG_RANK } from "./alerts.js";
import { isDrawing } from "./area_drawing.js";
import { CanvasOverlay } from "./canvas_overlay.js";
import { cssValue } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { latLngOf, map } from "./map.js";
import { model, on } from "./model.js";
import { review, select, statusOf } from "./selection.js";

const MAX_CIRCLES = 150; // of uncertainty; more would hide the ground, so the best ones get them
const CLICK_PIXELS = 20;
const CROWD = 400; // more candidates than this are drawn more simply, and less often
const CROWD_REDRAW_MS = 1000;
const FROM_BOTTOM = ["dismissed", "candidate", "unsure", "confirmed"];

// Each status has a shape as well as a colour, for sunlight and for colour-blind operators.
const SHAPES = {
  candidate: (context, x, y, radius) => context.arc(x, y, radius, 0, 2 * Math.PI),
  unsure: (context, x, y) =>
    [
      [0, -9],
      [9, 0],
      [0, 9],
      [-9, 0],
      [0, -9],
    ].forEach(([dx, dy]) => context.lineTo(x + dx, y + dy)),
  confirmed: (context, x, y) => context.rect(x - 8, y - 8, 16, 16),
  dismissed: (context, x, y) => context.arc(x, y, 3, 0, 2 * Math.PI),
};

/** Dismissed ones show only along with their list, so that nobody takes one for a place to go. */
const isOnMap = (candidate) =>
  candidate.place && (statusOf(candidate) !== "dismissed" || review.view === "dismissed");

function markersInSight(view) {
  const markers = [];
  for (const candidate of model.candidates.values()) {
    if (!isOnMap(candidate)) continue;
    const [x, y] = view.toPixels(candidate.place);
    const status = statusOf(candidate);
    const order = FROM_BOTTOM.indexOf(status) * 2 + candidate.rank;
    if (x > 0 && y > 0 && x < view.width && y < view.height) {
      markers.push({ candidate, status, x, y, order });
    }
  }
  return markers.sort((a, b) => a.order - b.order);
}

function draw(context, view) {
  const markers = markersInSight(view);
  const ink = cssValue("--ink");
  const colours = Object.fromEntries(
    FROM_BOTTOM.map((status) => [status, cssValue(`--${status}`)]),
  );
  for (const { candidate, status, x, y } of markers.slice(-MAX_CIRCLES)) {
    const radius = candidate.uncertainty_m * view.pixelsPerMetre;
    if (status === "dismissed" || radius < 5) continue; // the marker would cover it
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: colours[status], lineWidth: 1.5 }).stroke();
  }
  let last = null;
  const isCrowded = markers.length > CROWD;
  Object.assign(context, { strokeStyle: ink, lineWidth: 1.5 });
  for (const { candidate, status, x, y } of markers) {
    const isWeak = status === "candidate" && candidate.rank < STRONG_RANK;
    if (status !== last) context.fillStyle = colours[(last = status)];
    if (isWeak && isCrowded) {
      context.fillRect(Math.round(x) - 1, Math.round(y) - 1, 2, 2);
      continue;
    }
    context.beginPath();
    SHAPES[status](context, x, y, isWeak || isCrowded ? 4 : 7);
    context.fill();
    context.stroke();
  }
}

/** Has layers of its own, so that moving the selection redraws no other candidate. */
function showSelected(crosshair, circle) {
  const { place, uncertainty_m: radius } = review.selected ?? {};
  if (!place) return [crosshair, circle].forEach((layer) => layer.remove());
  crosshair.setLatLng(latLngOf(place)).addTo(map);
  circle.setLatLng(latLngOf(place)).setRadius(radius).addTo(map);
}

/** Of several that are near the click, a second click selects the next. */
function selectAt({ containerPoint }) {
  if (isDrawing()) return;
  const distance = (candidate) =>
    map.latLngToContainerPoint(latLngOf(candidate.place)).distanceTo(containerPoint);
  const near = [...model.candidates.values()].filter(
    (each) => isOnMap(each) && distance(each) < CLICK_PIXELS,
  );
  near.sort((a, b) => distance(a) - distance(b));
  const overlapping = near.filter((each) => distance(each) < distance(near[0]) + 3);
  if (near.length) {
    select(overlapping[(overlapping.indexOf(review.selected) + 1) % overlapping.length]);
  }
}

export function startCandidateLayer() {
  const overlay = new CanvasOverlay(map, "candidates", 450, draw);
  const icon = L.divIcon({ className: "crosshair", iconSize: [56, 56] });
  const crosshair = L.marker([0, 0], {
    icon,
    interactive: false,
    keyboard: false,
    zIndexOffset: 1000,
  });
  const circle = L.circle([0, 0], {
    radius: 1,
    color: cssValue("--ink"),
    weight: 2,
    fillColor: "#fff",
    interactive: false,
  });
  const redrawSoon = L.Util.throttle(overlay.redraw, CROWD_REDRAW_MS);
  let drawnQueue = null;
  map.on("click", selectAt);
  on("selection", ({ hasMoved }) => {
    showSelected(crosshair, circle);
    if (hasMoved && review.selected?.place && !isDrawing()) {
      map.panInside(crosshair.getLatLng(), { padding: [30, 30] });
    }
    if (review.queue !== drawnQueue) {
      (model.candidates.size > CROWD ? redrawSoon : overlay.redraw)();
    }
    drawnQueue = review.queue;
  });
}
