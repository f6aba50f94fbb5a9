// Draws the drones, where they have flown, and where each is heading.
import { CanvasOverlay, strokeWithEdge, trace } from "./canvas_overlay.js";
import { byId, cssValue, element } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { latLngOf, map } from "./map.js";
import { hasChanged, model, on } from "./model.js";

const markers = new Map(); // by name

function drawLines(context, view) {
  if (byId("show-tracks").checked) {
    for (const line of [...model.tracks.values()].flat()) trace(context, view, line);
    Object.assign(context, { strokeStyle: cssValue("--track"), lineWidth: 1.5, lineJoin: "round" }).stroke();
  }
  context.beginPath();
  for (const drone of model.drones.values()) {
    if (drone.place && drone.goal) trace(context, view, [drone.place, drone.goal]);
  }
  context.setLineDash([6, 6]);
  strokeWithEdge(context, cssValue("--track"), 1.5);
}

function showMarkers() {
  for (const [name, marker] of markers) {
    if (model.drones.get(name)?.place) continue;
    marker.remove();
    markers.delete(name);
  }
  for (const { name, place, level } of model.drones.values()) {
    if (!place) continue;
    if (!markers.has(name)) {
      // An element, since Leaflet would read a string as HTML.
      const icon = L.divIcon({ html: element("span", {}, name), className: "drone-marker", iconSize: [18, 18] });
      markers.set(name, L.marker(latLngOf(place), { icon, interactive: false, keyboard: false }).addTo(map));
    }
    markers.get(name).setLatLng(latLngOf(place)).getElement().dataset.level = level;
  }
}

export function startDroneLayer() {
  const overlay = new CanvasOverlay(map, "tracks", 350, drawLines);
  byId("show-tracks").onchange = overlay.redraw;
  on("changes", (changes) => {
    if (!hasChanged(changes, "drones") && !hasChanged(changes, "tracks")) return;
    showMarkers();
    overlay.redraw();
  });
}
