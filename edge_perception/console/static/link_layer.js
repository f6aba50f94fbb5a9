// Draws the radio shadows, the weak links, and the places where latency keeps rising.
import { CanvasOverlay, rectangleOf } from "./canvas_overlay.js";
import { byId, cssValue, element } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { latLngOf, map } from "./map.js";
import { hasChanged, model, on } from "./model.js";
import { percent } from "./words.js";

const boundsOf = ({ corners }) => L.latLngBounds(corners.map(latLngOf));

/** One path for each colour, so that a cell that is poor at two heights is no darker. */
function draw(context, view) {
  for (const isShadow of [false, true]) {
    context.beginPath();
    for (const cell of model.links.values()) {
      const rectangle = cell.is_shadow === isShadow && rectangleOf(cell.corners, view);
      if (rectangle) context.rect(...rectangle);
    }
    context.fillStyle = cssValue(isShadow ? "--radio-shadow" : "--weak-link");
    context.fill();
  }
}

function describe({ heights_m: [floor, ceiling], heard_share: share }) {
  const heights = ceiling ? `${floor} to ${ceiling} m` : `over ${floor} m`;
  return `At a height of ${heights}, drones heard the station ${percent(share)} of the time`;
}

function showDetails({ latlng }) {
  const cells = byId("show-links").checked ? [...model.links.values()] : [];
  const under = cells.filter((cell) => boundsOf(cell).contains(latlng));
  map.getContainer().title = under.map(describe).join("\n");
}

function outlineOf(place) {
  const style = { color: cssValue("--fault"), dashArray: "8 6", fill: false, interactive: false };
  const text = `Latency rising: ${Math.round(place.from_ms)} → ${Math.round(place.ms)} ms`;
  const bounds = boundsOf(place);
  const label = L.tooltip([bounds.getNorth(), bounds.getCenter().lng], {
    content: element("span", {}, text),
    className: "latency-label",
    direction: "center",
    permanent: true,
    pane: "overlayPane", // under the candidates
  });
  return L.layerGroup([L.rectangle(bounds, style), label]);
}

export function startLinkLayer() {
  const overlay = new CanvasOverlay(map, "links", 310, draw);
  const rising = L.layerGroup().addTo(map);
  byId("show-links").onchange = ({ target }) => (map.getPane("links").hidden = !target.checked);
  map.on("mousemove", showDetails);
  on("changes", (changes) => {
    byId("links-legend").hidden = !model.links.size;
    if (hasChanged(changes, "links")) overlay.redraw();
    if (changes.general.rising_latency) {
      rising.clearLayers();
      for (const place of changes.general.rising_latency) rising.addLayer(outlineOf(place));
    }
  });
}
