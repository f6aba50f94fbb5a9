// Draws the candidates with their uncertainty, and selects the one that is clicked.
import { STRONG_RANK } from "./alerts.js";
import { isDrawing } from "./area_drawing.js";
import { CanvasOverlay, strokeWithEdge } from "./canvas_overlay.js";
import { cssValue } from "./dom.js";
import { latLngOf, map } from "./map.js";
import { model, on } from "./model.js";
import { review, select, statusOf } from "./selection.js";

const MAX_CIRCLES = 150; // of uncertainty; more would hide the ground, so the best ones get them
const CLICK_PIXELS = 20, CROWD = 400;
const FROM_BOTTOM = ["dismissed", "candidate", "unsure", "confirmed"];

// Each status has a shape as well as a colour, for sunlight and for colour-blind operators.
const SHAPES = {
  candidate: (context, x, y, radius) => context.arc(x, y, radius, 0, 2 * Math.PI),
  unsure: (context, x, y) => [[0, -9], [9, 0], [0, 9], [-9, 0], [0, -9]].forEach(([dx, dy]) => context.lineTo(x + dx, y + dy)),
  confirmed: (context, x, y) => context.rect(x - 8, y - 8, 16, 16),
  dismissed: (context, x, y) => context.arc(x, y, 3, 0, 2 * Math.PI),
};

/** Dismissed ones show only along with their list, so that nobody takes one for a place to go. */
const isOnMap = (candidate) => candidate.place && (statusOf(candidate) !== "dismissed" || review.view === "dismissed");

function markersInSight(view) {
  const markers = [];
  for (const candidate of model.candidates.values()) {
    if (!isOnMap(candidate)) continue;
    const [x, y] = view.toPixels(candidate.place), status = statusOf(candidate);
    const order = FROM_BOTTOM.indexOf(status) * 2 + candidate.rank;
    if (x > 0 && y > 0 && x < view.width && y < view.height) markers.push({ candidate, status, x, y, order });
  }
  return markers.sort((a, b) => a.order - b.order);
}

function draw(context, view) {
  const markers = markersInSight(view), ink = cssValue("--ink");
  const colours = Object.fromEntries(FROM_BOTTOM.map((status) => [status, cssValue(`--${status}`)]));
  const circle = (x, y, radius) => {
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
  };
  for (const { candidate, status, x, y } of markers.slice(-MAX_CIRCLES)) {
    if (status === "dismissed") continue;
    circle(x, y, candidate.uncertainty_m * view.pixelsPerMetre);
    Object.assign(context, { strokeStyle: colours[status], lineWidth: 1.5 }).stroke();
  }
  const isCrowded = markers.length > CROWD;
  Object.assign(context, { strokeStyle: ink, lineWidth: 1.5 });
  for (const { candidate, status, x, y } of markers) {
    const isWeak = status === "candidate" && candidate.rank < STRONG_RANK;
    context.fillStyle = colours[status];
    if (isWeak && isCrowded) {
      context.fillRect(x - 1.5, y - 1.5, 3, 3);
      continue;
    }
    context.beginPath();
    SHAPES[status](context, x, y, isWeak || isCrowded ? 4 : 7);
    context.fill();
    context.stroke();
  }
  if (!review.selected?.place) return;
  const [x, y] = view.toPixels(review.selected.place);
  circle(x, y, review.selected.uncertainty_m * view.pixelsPerMetre);
  context.fillStyle = `${colours[statusOf(review.selected)]}33`;
  context.fill();
  strokeWithEdge(context, ink, 1.5);
  context.beginPath();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    context.moveTo(x + 12 * dx, y + 12 * dy);
    context.lineTo(x + 28 * dx, y + 28 * dy);
  }
  strokeWithEdge(context, ink, 3);
}

/** Of several that are near the click, a second click selects the next. */
function selectAt({ containerPoint }) {
  if (isDrawing()) return;
  const distance = (candidate) => map.latLngToContainerPoint(latLngOf(candidate.place)).distanceTo(containerPoint);
  const near = [...model.candidates.values()].filter((each) => isOnMap(each) && distance(each) < CLICK_PIXELS);
  near.sort((a, b) => distance(a) - distance(b));
  const overlapping = near.filter((each) => distance(each) < distance(near[0]) + 3);
  if (near.length) select(overlapping[(overlapping.indexOf(review.selected) + 1) % overlapping.length]);
}

export function startCandidateLayer() {
  const overlay = new CanvasOverlay(map, "candidates", 450, draw);
  map.on("click", selectAt);
  on("selection", ({ hasMoved }) => {
    if (hasMoved && review.selected?.place && !isDrawing()) map.panInside(latLngOf(review.selected.place), { padding: [40, 40] });
    overlay.redraw();
  });
}
