// A canvas over the map, for what is too numerous to be Leaflet's own layers.
import { oncePerFrame } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";

const MARGIN = 0.2; // of the map's size, drawn on each side so that a drag shows no edge at once
const EQUATOR_M = 40075017, MAX_PIXEL_RATIO = 2;
const projected = new WeakMap(); // by place: pixels at zoom 0

export class CanvasOverlay {
  /** `draw` gets a cleared context and a view: { width, height, pixelsPerMetre, toPixels(place) }. */
  constructor(map, name, zIndex, draw) {
    const canvas = document.createElement("canvas");
    map.createPane(name).style.zIndex = zIndex;
    // Leaflet moves and scales the element with the map, until it is drawn anew.
    const layer = L.svgOverlay(canvas, map.getBounds(), { pane: name }).addTo(map);
    let isZooming = false;
    this.redraw = oncePerFrame(() => {
      if (isZooming) return;
      const margin = map.getSize().multiplyBy(MARGIN).round(), pixels = map.getPixelBounds();
      const [low, high] = [pixels.min.subtract(margin), pixels.max.add(margin)];
      const view = viewOf(map, low, high), ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
      layer.setBounds(L.latLngBounds(map.unproject(low), map.unproject(high)));
      Object.assign(canvas, { width: view.width * ratio, height: view.height * ratio });
      const context = canvas.getContext("2d");
      context.scale(ratio, ratio);
      draw(context, view);
    });
    map.on("zoomstart zoomend", ({ type }) => (isZooming = type === "zoomstart"));
    map.on("moveend", this.redraw);
  }
}

function viewOf(map, low, high) {
  const scale = 2 ** map.getZoom(), world = 256 * scale, middle = (low.x + high.x) / 2;
  return {
    width: high.x - low.x,
    height: high.y - low.y,
    pixelsPerMetre: world / EQUATOR_M / Math.cos((map.getCenter().lat * Math.PI) / 180),
    toPixels(place) {
      if (!projected.has(place)) projected.set(place, map.project(place, 0));
      const { x, y } = projected.get(place);
      const turns = Math.round((middle - x * scale) / world); // across the date line
      return [x * scale + turns * world - low.x, y * scale - low.y];
    },
  };
}

/** Adds a line through places to the context's path. */
export function trace(context, view, places) {
  places.forEach((place, n) => context[n ? "lineTo" : "moveTo"](...view.toPixels(place)));
}

/** Strokes the path in a colour with a white edge, which shows on any basemap. */
export function strokeWithEdge(context, colour, width) {
  for (const [strokeStyle, lineWidth] of [["#ffffffcc", width + 2], [colour, width]]) {
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
  }
}
