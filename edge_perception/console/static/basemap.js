// What lies under the mission: the operator's basemap, and a grid where that has nothing.
import { CanvasOverlay } from "./canvas_overlay.js";
import { byId, cssValue, setText } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { basemapBounds, map } from "./map.js";
import { sayFailure } from "./messages.js";
import { model, on } from "./model.js";
import { request } from "./station.js";

const GRID_PIXELS = 70;
const DAMAGED = 400; // the status of a tile that can't be read
let tiles = null;
let isDamageKnown = false;

/** An image can't tell why it has failed, so this asks again. */
async function reportDamage({ tile }) {
  if (isDamageKnown) return;
  await request(tile.src).catch((error) => {
    if (error.cause !== DAMAGED || isDamageKnown) return;
    isDamageKnown = true;
    sayFailure(`Parts of the basemap are missing: ${error.message}.`);
  });
}

/** Starts afresh each time that the station is back, since no tile could load without it. */
function showBasemap() {
  if (model.lostSince) return;
  const info = model.setup?.basemap;
  tiles?.remove();
  setText(byId("credit"), info?.credit ?? "");
  if (!info) return;
  const bounds = basemapBounds();
  tiles = L.tileLayer(`tiles/{z}/{x}/{y}?map=${info.version}`, {
    minZoom: info.min_zoom - 3,
    minNativeZoom: info.min_zoom,
    maxNativeZoom: info.max_zoom,
    maxZoom: map.options.maxZoom,
    bounds: bounds.getEast() > 180 ? undefined : bounds, // Leaflet would cut it at the date line
  });
  tiles.on("tileerror", reportDamage).addTo(map);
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

export function startBasemap() {
  new CanvasOverlay(map, "grid", 150, drawGrid);
  on("connection", showBasemap);
}
