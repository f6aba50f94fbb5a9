// The map itself: its basemap or grid, and which ground it shows.
import { CanvasOverlay } from "./canvas_overlay.js";
import { byId, cssValue, setText } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { model, on } from "./model.js";
import { review } from "./selection.js";

const MAX_ZOOM = 23;
const CLOSE_ZOOM = 20;
const GRID_PIXELS = 70;
export const map = L.map("map", {
  maxZoom: MAX_ZOOM,
  zoomSnap: 0.25,
  keyboard: false,
  attributionControl: false,
  doubleClickZoom: false,
});
let basemap = null;
let basemapKey = "null";
let firstLongitude = null;
let hasPlaces = false;
let isFollowing = true; // until the operator moves the map, it keeps the whole mission in sight

/** Converts a place, so that a mission across the date line stays in one piece. */
export function latLngOf([latitude, longitude]) {
  firstLongitude ??= longitude;
  return L.latLng(latitude, longitude + 360 * Math.round((firstLongitude - longitude) / 360));
}

export const stopFollowing = () => (isFollowing = false);

export function showPlace(place) {
  if (!place) return;
  stopFollowing();
  map.setView(latLngOf(place), Math.max(map.getZoom(), CLOSE_ZOOM));
}

export function zoomBy(levels) {
  stopFollowing();
  map.setZoom(map.getZoom() + levels);
}

export function showAll() {
  isFollowing = true;
  fit(missionBounds() ?? basemapBounds());
}

function missionBounds() {
  const places = [
    review.selected?.place,
    ...model.general.area.flat(),
    ...[...model.drones.values(), ...model.candidates.values()]
      .filter((each) => each.status !== "dismissed")
      .map((each) => each.place),
    ...[...model.coverage.values()].flatMap((block) => block.seen_corners),
    ...[...model.tracks.values()].flat().map((line) => line.at(-1)),
  ].filter(Boolean);
  return places.length ? L.latLngBounds(places.map(latLngOf)) : null;
}

function basemapBounds() {
  if (!model.setup.basemap) return null;
  const [west, south, east, north] = model.setup.basemap.bounds;
  return L.latLngBounds([south, west], [north, east]);
}

function fit(bounds) {
  if (bounds) map.fitBounds(bounds, { padding: [45, 60], maxZoom: CLOSE_ZOOM, animate: false });
}

function follow({ isNewMission }) {
  if (!isFollowing && !isNewMission && hasPlaces) return;
  const bounds = missionBounds();
  if (
    isNewMission ||
    (bounds && (!hasPlaces || needsFit(bounds)) && !byId("map").matches(".is-drawing"))
  ) {
    showAll();
  }
  hasPlaces = Boolean(bounds);
  byId("map-empty").hidden = Boolean(bounds ?? basemapBounds());
  setText(
    byId("map-empty"),
    model.setup.is_live
      ? "The map opens when a drone reports its position."
      : "Nothing in this mission has a position.",
  );
}

const needsFit = (bounds) =>
  !map.getBounds().contains(bounds) ||
  Math.min(map.getBoundsZoom(bounds), CLOSE_ZOOM) > map.getZoom() + 2;

function showBasemap() {
  const info = model.setup?.basemap ?? null;
  if (JSON.stringify(info) === basemapKey) return;
  basemapKey = JSON.stringify(info);
  basemap?.remove();
  setText(byId("credit"), info?.credit ?? "");
  if (!info) return;
  const zooms = {
    minZoom: info.min_zoom - 3,
    minNativeZoom: info.min_zoom,
    maxNativeZoom: info.max_zoom,
    maxZoom: MAX_ZOOM,
  };
  basemap = L.tileLayer(`tiles/{z}/{x}/{y}?map=${info.version}`, {
    ...zooms,
    bounds: basemapBounds(),
  }).addTo(map);
}

/** Squares of a round size, by which an operator can judge distances where there is no basemap. */
function drawGrid(context, view) {
  const wanted = GRID_PIXELS / view.pixelsPerMetre;
  const power = 10 ** Math.floor(Math.log10(wanted));
  const step =
    [1, 2, 5, 10].find((factor) => factor * power >= wanted) * power * view.pixelsPerMetre;
  const centre = map.getCenter();
  const [left, top] = view.toPixels([Math.round(centre.lat), Math.round(centre.lng)]);
  for (let x = left % step; x < view.width; x += step) {
    context.rect(Math.round(x), 0, 1, view.height);
  }
  for (let y = top % step; y < view.height; y += step) {
    context.rect(0, Math.round(y), view.width, 1);
  }
  context.fillStyle = cssValue("--grid");
  context.fill();
}

export function startMap() {
  map.setView([20, 0], 2);
  L.control.scale({ position: "bottomright", maxWidth: 120 }).addTo(map);
  new CanvasOverlay(map, "grid", 150, drawGrid);
  new ResizeObserver(() => {
    if (!byId("map").clientWidth) return;
    map.invalidateSize();
    if (isFollowing && model.general.mission) showAll();
  }).observe(byId("map"));
  map.on("dragstart", stopFollowing);
  for (const event of ["wheel", "touchmove"]) {
    byId("map").addEventListener(event, stopFollowing, { passive: true });
  }
  map.zoomControl.getContainer().addEventListener("pointerdown", stopFollowing);
  byId("fit").onclick = showAll;
  on("changes", follow);
  on("connection", showBasemap);
}
