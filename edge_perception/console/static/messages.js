// Tells the operator what has just happened. A failure stays until it is closed.
import { byId, element } from "./dom.js";

const SHOWN_MS = 4000;
const MAX_FAILURES = 3;
let passing = null;

export function say(text, kind = "") {
  passing?.remove();
  const message = (passing = element("p", { className: `message ${kind}` }, text));
  byId("messages").append(message);
  setTimeout(() => message.remove(), SHOWN_MS);
}

/** `show` takes the operator to what has failed. */
export function sayFailure(text, show) {
  passing?.remove();
  const close = element("button", { onclick: () => message.remove() }, "Close");
  const showIt = show && element("button", { onclick: show }, "Show it");
  const message = element(
    "p",
    { className: "message failure", role: "alert" },
    element("span", {}, text),
    showIt,
    close,
  );
  byId("messages").append(message);
  [...document.querySelectorAll(".message.failure")]
    .slice(0, -MAX_FAILURES)
    .forEach((old) => old.remove());
}

export const closeMessages = () => byId("messages").replaceChildren();
