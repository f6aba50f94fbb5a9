// Shows the selected candidate's picture, large and with its box, and its other sightings.
import { byId, element, setChildren } from "./dom.js";
import { model, on } from "./model.js";
import { review } from "./selection.js";
import { request } from "./station.js";

let shown = null;
let shownSince = null;
let isReady = true;

/** Whether the picture is on the screen, or has failed, or there is none to wait for. */
export const isPictureReady = () => isReady;

export const toggleBox = () => byId("picture").classList.toggle("without-box");
export const toggleCloseUp = () => byId("picture").classList.toggle("close-up-first");

export function toggleEnlarged() {
  byId("enlarge").ariaPressed = document.querySelector("main").classList.toggle("enlarged");
}

export function stepPicture(by) {
  const pictures = review.selected?.pictures ?? [];
  const index = pictures.findIndex(({ url }) => url === shown?.url);
  if (pictures.length) showPicture(pictures.at((index + by) % pictures.length));
}

async function framed(url, box, kind) {
  const image = element("img", { src: url, alt: `The candidate: ${kind}` });
  await image.decode();
  const { naturalWidth: width, naturalHeight: height } = image;
  const frame = element("div", { className: `frame ${kind}` }, image);
  frame.style.setProperty("--aspect", width / height);
  if (box) {
    const [left, top, right, bottom] = box;
    const shares = [top / height, 1 - right / width, 1 - bottom / height, left / width];
    frame.appendChild(element("div", { className: "box" })).style.inset = shares
      .map((share) => `${share * 100}%`)
      .join(" ");
  }
  return frame;
}

/** A recorded flight has wider pictures too, which no radio had to carry. */
async function surroundingsOf(picture) {
  const reply = model.setup.is_live ? null : await request(`${picture.url}/surroundings`);
  if (reply?.status !== 200) return null;
  const url = URL.createObjectURL(await reply.blob());
  return framed(url, JSON.parse(reply.headers.get("X-Box")), "surroundings").finally(() =>
    URL.revokeObjectURL(url),
  );
}

async function showPicture(picture) {
  const figure = byId("picture");
  const since = shownSince;
  [shown, isReady] = [picture, !picture];
  // The last candidate's picture must go at once, however long this one takes.
  figure.replaceChildren(picture ? "" : element("p", {}, "No picture has arrived."));
  showSightings();
  if (!picture) return;
  const [wide, close] = await Promise.all([
    surroundingsOf(picture).catch(() => null),
    framed(picture.url, picture.box, "close-up").catch(() =>
      element("p", {}, "The picture can't be loaded."),
    ),
  ]);
  if (shown !== picture || shownSince !== since) return;
  figure.replaceChildren(
    ...[wide, close, picture.source && element("figcaption", {}, picture.source)].filter(Boolean),
  );
  isReady = true;
}

function showSightings() {
  const pictures = review.selected?.pictures ?? [];
  const buttons = pictures.map((picture, n) => {
    const properties = {
      ariaPressed: picture.url === shown?.url,
      ariaLabel: `Picture ${n + 1}`,
      onclick: () => showPicture(picture),
    };
    return element("button", properties, element("img", { src: picture.url, alt: "" }));
  });
  setChildren(
    byId("sightings"),
    buttons.length > 1 || pictures[0]?.url !== shown?.url ? buttons : [],
  );
}

export function startPicture() {
  byId("picture").onclick = () =>
    byId("picture").querySelector(".surroundings") ? toggleCloseUp() : toggleBox();
  byId("enlarge").onclick = toggleEnlarged;
  on("selection", () => {
    // A new sighting joins the small ones, and never replaces what the operator is looking at.
    if (shown && shownSince === review.selectedAt) return showSightings();
    shownSince = review.selectedAt;
    showPicture(review.selected?.pictures[0]);
  });
}
