// Lets the operator draw the search area, corner by corner, or take it from a file.
import { byId, cssValue, setText } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { map, showAll, stopFollowing } from "./map.js";
import { say, sayFailure } from "./messages.js";
import { model, on } from "./model.js";
import { command } from "./station.js";
import { ensureUnlocked } from "./token.js";
import { hectares } from "./words.js";

const METRES_PER_DEGREE = 111195;
const CORNER_PIXELS = 26;
const corners = []; // markers
const outline = L.polygon([], { interactive: false, dashArray: "8 6", fillOpacity: 0.12 });

export const isDrawing = () => !byId("drawing").hidden;

export function beginDrawing() {
  if (isDrawing() || !ensureUnlocked()) return;
  stopFollowing();
  outline.setStyle({ color: cssValue("--accent") }).addTo(map);
  setDrawing(true);
}

export function endDrawing() {
  corners.splice(0).forEach((corner) => corner.remove());
  outline.remove();
  setDrawing(false);
}

export function removeCorner() {
  corners.pop()?.remove();
  showOutline();
}

export function finishDrawing() {
  if (corners.length >= 3) {
    send("area", {
      corners: corners.map((corner) => corner.getLatLng().wrap()).map(({ lat, lng }) => [lat, lng]),
    });
  }
}

async function send(name, area) {
  try {
    await command(name, area);
    endDrawing();
    showAll();
    say(
      model.setup.is_live
        ? "The drones are being given this area to search."
        : "The area is stored.",
    );
  } catch (error) {
    sayFailure(`The area wasn't taken: ${error.message}.`);
  }
}

function setDrawing(isOn) {
  byId("drawing").hidden = !isOn;
  byId("map-tools").hidden = isOn;
  byId("map").classList.toggle("is-drawing", isOn);
  showOutline();
}

function addCorner({ latlng }) {
  if (!isDrawing()) return;
  const icon = L.divIcon({ className: "corner", iconSize: [CORNER_PIXELS, CORNER_PIXELS] });
  corners.push(
    L.marker(latlng, { icon, draggable: true, keyboard: false }).on("drag", showOutline).addTo(map),
  );
  showOutline();
}

/** By the shoelace formula, which is near enough for a hint. */
function squareMetres(ring) {
  const twice = ring.reduce(
    (sum, a, n) =>
      sum + (a.lng - ring.at(n - 1).lng) * (a.lat + ring.at(n - 1).lat - 2 * ring[0].lat),
    0,
  );
  return (Math.abs(twice) / 2) * METRES_PER_DEGREE ** 2 * Math.cos((ring[0].lat * Math.PI) / 180);
}

function showOutline() {
  const ring = corners.map((corner) => corner.getLatLng());
  const replaces = model.general.area?.length ? ", in place of the present area" : "";
  outline.setLatLngs(ring);
  setText(
    byId("drawing-hint"),
    ring.length < 3 ? "Tap each corner of the area." : `${hectares(squareMetres(ring))}${replaces}`,
  );
  setText(byId("finish-area"), model.setup?.is_live ? "Start search" : "Set area");
  byId("finish-area").disabled = ring.length < 3;
  byId("remove-corner").disabled = !ring.length;
}

export function startAreaDrawing() {
  map.on("click", addCorner);
  byId("draw-area").onclick = beginDrawing;
  byId("finish-area").onclick = finishDrawing;
  byId("remove-corner").onclick = removeCorner;
  byId("cancel-area").onclick = endDrawing;
  byId("choose-area").onclick = () => byId("area-file").click();
  byId("area-file").onchange = async ({ target }) => {
    await send("area-file", target.files[0]);
    target.value = "";
  };
  on("changes", ({ isNewMission }) => isNewMission && endDrawing());
}
