// Draws the search area, the ground that has been searched, and the gaps between.
import { CanvasOverlay, rectangleOf, trace } from "./canvas_overlay.js";
import { byId, cssValue, element } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { latLngOf, map } from "./map.js";
import { model, on } from "./model.js";

const SEARCHED_RGB = [0, 110, 230];
const MIN_ALPHA = 25;
const ALPHA_PER_PERCENT = 0.75;
const HATCH_PIXELS = 10;
const pictures = new WeakMap(); // by block

/** Two pictures in one: on the left the block's colours, and on the right where it has been seen. */
function pictureOf(block) {
  if (pictures.has(block)) return pictures.get(block);
  const cells = atob(block.cells);
  const side = Math.sqrt(cells.length);
  const pixels = new ImageData(2 * side, side);
  for (let n = 0; n < cells.length; n++) {
    const chance = cells.charCodeAt(n);
    const at = 4 * (n + Math.floor(n / side) * side);
    if (!chance) continue;
    pixels.data.set([...SEARCHED_RGB, MIN_ALPHA + ALPHA_PER_PERCENT * chance], at);
    pixels.data[at + 4 * side + 3] = 255;
  }
  const canvas = element("canvas", { width: 2 * side, height: side });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(pixels, 0, 0);
  pictures.set(block, canvas);
  return canvas;
}

function hatching(context) {
  const tile = element("canvas", { width: HATCH_PIXELS, height: HATCH_PIXELS }).getContext("2d");
  tile.fillStyle = cssValue("--gap-wash");
  tile.fillRect(0, 0, HATCH_PIXELS, HATCH_PIXELS);
  tile.fillStyle = cssValue("--gap");
  tile.fillRect(0, 0, 1.5, HATCH_PIXELS);
  const pattern = context.createPattern(tile.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().rotate(45));
  return pattern;
}

/** Seen ground never becomes unseen, so a block needs to clear only the cells that it then fills. */
function drawBlocks(context, view, blocks) {
  context.imageSmoothingEnabled = false;
  for (const block of blocks) {
    const rectangle = rectangleOf(block.corners, view);
    if (!rectangle) continue;
    const picture = pictureOf(block);
    const side = picture.height;
    context.globalCompositeOperation = "destination-out";
    context.drawImage(picture, side, 0, side, side, ...rectangle);
    context.globalCompositeOperation = "source-over";
    context.drawImage(picture, 0, 0, side, side, ...rectangle);
  }
}

function draw(context, view) {
  for (const ring of model.general.area ?? []) trace(context, view, ring);
  context.fillStyle = hatching(context);
  context.fill("evenodd");
  drawBlocks(context, view, model.coverage.values());
}

export function startCoverageLayer() {
  const overlay = new CanvasOverlay(map, "coverage", 300, draw);
  const outline = L.polygon([], {
    color: cssValue("--ink"),
    weight: 3,
    fill: false,
    interactive: false,
  }).addTo(map);
  byId("show-coverage").onchange = ({ target }) =>
    (map.getPane("coverage").hidden = !target.checked);
  on("changes", ({ general, coverage }) => {
    if (!general.area) {
      return overlay.amend((context, view) => drawBlocks(context, view, Object.values(coverage)));
    }
    outline.setLatLngs(general.area.map((ring) => ring.map(latLngOf)));
    overlay.redraw();
  });
}
