// Draws the drones, where they have flown, and where each is heading.
import { CanvasOverlay, trace } from "./canvas_overlay.js";
import { byId, cssValue, element } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { latLngOf, map } from "./map.js";
import { hasChanged, model, on } from "./model.js";

const NAME_WIDTH_PIXELS = 80;
const NAME_HEIGHT_PIXELS = 20;
const shown = new Map(); // by name: its marker, and the line to its goal

function drawTracks(context, view, pieces) {
  const isFar = view.pixelsPerMetre < 1; // then bold lanes would hide the gaps between them
  context.canvas.style.opacity = isFar ? 0.3 : 0.85;
  Object.assign(context, {
    strokeStyle: cssValue("--track"),
    lineWidth: isFar ? 1 : 2,
    lineJoin: "round",
  });
  for (const line of pieces.flat()) trace(context, view, line);
  context.stroke();
}

function newLayers({ name, place }) {
  // An element, since Leaflet would read a string as HTML.
  const icon = L.divIcon({
    html: element("span", {}, name),
    className: "drone-marker",
    iconSize: [16, 16],
  });
  return {
    marker: L.marker(latLngOf(place), { icon, interactive: false, keyboard: false }).addTo(map),
    leg: L.polyline([], {
      color: cssValue("--track"),
      weight: 2,
      dashArray: "5 6",
      interactive: false,
    }).addTo(map),
  };
}

function showDrones() {
  for (const [name, layers] of shown) {
    if (model.drones.get(name)?.place) continue;
    Object.values(layers).forEach((layer) => layer.remove());
    shown.delete(name);
  }
  for (const drone of model.drones.values()) {
    if (!drone.place) continue;
    if (!shown.has(drone.name)) shown.set(drone.name, newLayers(drone));
    const { marker, leg } = shown.get(drone.name);
    marker.setLatLng(latLngOf(drone.place)).getElement().dataset.level = drone.level;
    leg.setLatLngs(drone.goal ? [drone.place, drone.goal].map(latLngOf) : []);
  }
  hideCrowdedNames();
}

/** A name gives way to any drone that it would cover, unless its own is in trouble. */
function hideCrowdedNames() {
  const markers = [...shown.values()].map(({ marker }) => [
    marker.getElement(),
    map.latLngToLayerPoint(marker.getLatLng()),
  ]);
  for (const [node, at] of markers) {
    const covers = ([, other]) =>
      other.x > at.x &&
      other.x - at.x < NAME_WIDTH_PIXELS &&
      Math.abs(other.y - at.y) < NAME_HEIGHT_PIXELS;
    node.classList.toggle("crowded", node.dataset.level !== "fault" && markers.some(covers));
  }
}

export function startDroneLayer() {
  const tracks = new CanvasOverlay(map, "tracks", 350, (context, view) =>
    drawTracks(context, view, [...model.tracks.values()]),
  );
  byId("show-tracks").onchange = ({ target }) => (map.getPane("tracks").hidden = !target.checked);
  map.on("zoomend", hideCrowdedNames);
  on("changes", (changes) => {
    if (hasChanged(changes, "drones")) showDrones();
    if (changes.is_whole) tracks.redraw();
    else tracks.amend((context, view) => drawTracks(context, view, Object.values(changes.tracks)));
  });
}
