// Shows the review queue. Only the rows in sight exist, so its length costs nothing.
import { byId, cssValue, element, setText } from "./dom.js";
import { ageOf, dateOf, isInView, model, on } from "./model.js";
import { indexOfSelected, review, select, showView, statusOf } from "./selection.js";
import { STATUS_NAMES, clockTime, counted, duration, rankOf } from "./words.js";

export const VIEWS = { ...STATUS_NAMES, candidate: "Candidates" };
const SPARE_ROWS = 4;
const rows = new Map(); // by id
let rowHeight;
let listed = [];

function whenSeen(candidate) {
  if (isInView(candidate)) return "in view now";
  return model.setup.is_live
    ? `${duration(ageOf(candidate.seen_at))} ago`
    : clockTime(dateOf(candidate.seen_at));
}

function detailOf({ place, looks, brief, label }) {
  const evidence = place ? counted(looks, brief ? "glimpse" : "sighting") : "no position";
  return label === "person" ? evidence : `${label}, ${evidence}`;
}

function tagOf(candidate) {
  if (statusOf(candidate) !== review.view) return STATUS_NAMES[statusOf(candidate)];
  if (review.view === "candidate" && review.unopened.has(candidate.id)) return "New";
  return candidate.note ? "Note" : "";
}

function newRow(id) {
  const parts = {
    picture: element("img", { alt: "", draggable: false }),
    title: element("strong"),
    tag: element("mark"),
    detail: element("small"),
    when: element("small"),
    rank: element("b", { title: "Rank" }),
  };
  const text = element(
    "div",
    {},
    parts.title,
    parts.detail,
    element("span", {}, parts.when, parts.tag),
  );
  const onclick = () => model.candidates.has(id) && select(model.candidates.get(id));
  const node = element("div", { role: "option", onclick }, parts.picture, text, parts.rank);
  node.dataset.id = id;
  byId("rows").append(node);
  return { node, ...parts };
}

function fillRow(row, candidate, index) {
  const url = candidate.pictures[0]?.url;
  if (url && row.picture.getAttribute("src") !== url) row.picture.src = url;
  row.node.className = `row ${statusOf(candidate)}`;
  row.node.ariaSelected = candidate.id === review.selected?.id;
  row.node.ariaPosInSet = index + 1;
  row.node.style.top = `${index * rowHeight}px`;
  row.rank.style.setProperty("--rank", `${rankOf(candidate)}%`);
  setText(row.title, candidate.id);
  setText(row.detail, detailOf(candidate));
  setText(row.when, whenSeen(candidate));
  setText(row.tag, tagOf(candidate));
  setText(row.rank, `${rankOf(candidate)}`);
}

function showRows() {
  const { scrollTop, clientHeight } = byId("list");
  const first = Math.max(0, Math.floor(scrollTop / rowHeight) - SPARE_ROWS);
  const inSight = listed.slice(
    first,
    Math.ceil((scrollTop + clientHeight) / rowHeight) + SPARE_ROWS,
  );
  for (const [id, row] of rows) {
    if (inSight.some((candidate) => candidate.id === id)) continue;
    row.node.remove();
    rows.delete(id);
  }
  inSight.forEach((candidate, n) => {
    if (!rows.has(candidate.id)) rows.set(candidate.id, newRow(candidate.id));
    fillRow(rows.get(candidate.id), candidate, first + n);
  });
}

/** Brings the selection into sight if the operator has moved it, and else keeps the rows in place. */
function scrollTopFor(hasMoved) {
  const { scrollTop, clientHeight } = byId("list");
  if (hasMoved) {
    const top = Math.max(indexOfSelected(), 0) * rowHeight;
    return Math.min(top, Math.max(scrollTop, top + 2 * rowHeight - clientHeight));
  }
  const before = Math.floor(scrollTop / rowHeight);
  const after = review.queue.findIndex(({ id }) => id === listed[before]?.id);
  return scrollTop && after >= 0 ? scrollTop + (after - before) * rowHeight : scrollTop;
}

function showQueue({ hasMoved }) {
  const scrollTop = scrollTopFor(hasMoved);
  listed = review.queue;
  byId("rows").style.height = `${listed.length * rowHeight}px`;
  if (byId("list").scrollTop !== scrollTop) byId("list").scrollTop = scrollTop;
  for (const status of Object.keys(VIEWS)) {
    byId(`view-${status}`).ariaSelected = status === review.view;
    setText(byId(`view-${status}`).firstChild, review.counts[status].toLocaleString("en"));
  }
  byId("list-empty").hidden = listed.length > 0;
  setText(
    byId("list-empty"),
    review.view === "candidate" ? "No candidates to review." : `None is ${review.view}.`,
  );
  showRows();
}

export function startQueue() {
  rowHeight = parseFloat(cssValue("--row-height"));
  for (const [status, name] of Object.entries(VIEWS)) {
    const properties = {
      id: `view-${status}`,
      className: status,
      role: "tab",
      onclick: () => showView(status),
    };
    byId("views").append(
      element("button", properties, element("strong", {}, "0"), element("small", {}, name)),
    );
  }
  byId("list").onscroll = showRows;
  new ResizeObserver(showRows).observe(byId("list"));
  on("selection", showQueue);
  on("changes", showRows);
  on("connection", showRows);
}
