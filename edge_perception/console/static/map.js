// The map itself: which ground it shows, and how the operator moves it.
import { byId, setText } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { model, on } from "./model.js";
import { review } from "./selection.js";

const MAX_ZOOM = 23;
const CLOSE_ZOOM = 20;
export const map = L.map("map", {
  maxZoom: MAX_ZOOM,
  zoomSnap: 0.25,
  keyboard: false,
  attributionControl: false,
  doubleClickZoom: false,
});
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

export function basemapBounds() {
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

export function startMap() {
  map.setView([20, 0], 2);
  L.control.scale({ position: "bottomright", maxWidth: 120 }).addTo(map);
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
}
