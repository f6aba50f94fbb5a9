// A canvas over the map, for what is too numerous to be Leaflet's own layers.
import { oncePerFrame } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";

const MARGIN = 0.12; // of the map's size, drawn on each side so that a drag shows no edge at once
const EQUATOR_M = 40075017;
const MAX_PIXEL_RATIO = 2;
const projected = new WeakMap(); // by place: pixels at zoom 0

/** Its drawing functions get a context, and a view: see `viewOf`. */
export class CanvasOverlay {
  #context = document.createElement("canvas").getContext("2d");
  #view = null; // null while the whole canvas is due to be drawn

  constructor(map, name, zIndex, draw) {
    map.createPane(name).style.zIndex = zIndex;
    // Leaflet moves and scales the element with the map, until it is drawn anew.
    const layer = L.svgOverlay(this.#context.canvas, map.getBounds(), { pane: name }).addTo(map);
    let isZooming = false;
    const drawSoon = oncePerFrame(() => {
      if (isZooming) return;
      const margin = map.getSize().multiplyBy(MARGIN).round();
      const pixels = map.getPixelBounds();
      const [low, high] = [pixels.min.subtract(margin), pixels.max.add(margin)];
      const view = (this.#view = viewOf(map, low, high));
      const ratio = Math.min(Math.ceil(devicePixelRatio), MAX_PIXEL_RATIO);
      layer.setBounds(L.latLngBounds(map.unproject(low), map.unproject(high)));
      Object.assign(this.#context.canvas, {
        width: view.width * ratio,
        height: view.height * ratio,
      });
      this.#context.scale(ratio, ratio);
      this.amend(draw);
    });
    this.redraw = () => {
      this.#view = null;
      drawSoon();
    };
    map.on("zoomstart zoomend", ({ type }) => (isZooming = type === "zoomstart"));
    map.on("moveend", this.redraw);
  }

  /** Draws over what is there, which costs only what has changed. */
  amend(draw) {
    if (!this.#view) return;
    this.#context.save();
    this.#context.beginPath();
    draw(this.#context, this.#view);
    this.#context.restore();
  }
}

function viewOf(map, low, high) {
  const scale = 2 ** map.getZoom();
  const world = 256 * scale;
  const middle = (low.x + high.x) / 2;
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

/** Takes the south-west and north-east corners. Returns null for what is out of sight. */
export function rectangleOf(corners, view) {
  const [[left, bottom], [right, top]] = corners.map((corner) =>
    view.toPixels(corner).map(Math.round),
  );
  return right < 0 || bottom < 0 || left > view.width || top > view.height
    ? null
    : [left, top, right - left, bottom - top];
}

/** Adds a line through places to the context's path, without the steps that are too small to see. */
export function trace(context, view, places) {
  const points = L.LineUtil.simplify(
    places.map((place) => L.point(view.toPixels(place))),
    0.5,
  );
  points.forEach(({ x, y }, n) => (n ? context.lineTo(x, y) : context.moveTo(x, y)));
}
