// Adds the search and the zoom. The page says everything without them.
// Users' text is only ever read with textContent and copied with cloneNode, so it stays text.
"use strict";
document.documentElement.classList.add("scripted");

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const frame = byId("frame");
const graph = byId("graph");
const search = byId("search");

// The zoom. A scale is the number of pixels to a point of the layout, and a label has 10 points.

const LEGIBLE_SCALE = 1.1;
const LARGEST_SCALE = 4;
const ZOOM_STEP = 1.4;
const layout = graph.viewBox.baseVal;
const fullScale = graph.width.baseVal.value / layout.width;
let scale = fullScale;

function scaleToFit() {
  const height = parseFloat(getComputedStyle(frame).maxHeight) - 2;
  const width = frame.offsetWidth - 2;
  return Math.min(width / layout.width, height / layout.height, fullScale);
}

// The point of the picture that lies under `anchor` stays there.
function zoomTo(wanted, anchor = middleOf(frame)) {
  const before = graph.getBoundingClientRect();
  const x = (anchor.x - before.left) / scale;
  const y = (anchor.y - before.top) / scale;
  scale = Math.min(Math.max(wanted, scaleToFit()), LARGEST_SCALE);
  graph.setAttribute("width", layout.width * scale);
  const after = graph.getBoundingClientRect();
  frame.scrollBy(after.left + x * scale - anchor.x, after.top + y * scale - anchor.y);
}

function middleOf(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return { x: left + width / 2, y: top + height / 2 };
}

function centreOn(element) {
  const target = middleOf(element);
  const middle = middleOf(frame);
  frame.scrollBy(target.x - middle.x, target.y - middle.y);
}

byId("zoom-in").addEventListener("click", () => zoomTo(scale * ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => zoomTo(scale / ZOOM_STEP));
byId("zoom-fit").addEventListener("click", () => zoomTo(scaleToFit()));

// A pinch on a touchpad arrives as a wheel with Ctrl held down.
frame.addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoomTo(scale * Math.exp(-event.deltaY / 300), event);
}, { passive: false });

// A finger scrolls the frame by itself. A mouse drags it.
frame.addEventListener("pointermove", (event) => {
  const onScrollbar = event.target === frame;
  if (event.pointerType === "mouse" && event.buttons === 1 && !onScrollbar) {
    frame.scrollBy(-event.movementX, -event.movementY);
  }
});

// The search

const MAX_MATCHES = 12;
const HINT = "Or choose one in the picture, to see its neighbours and the evidence for them.";
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const columns = all(".entries article").map((entry, number) => {
  const name = entry.querySelector("h3").textContent;
  return { entry, number: String(number), name, key: folded(name) };
});
const rows = all("#links tbody tr");
const endsOf = (element) => element.dataset.ends.split(" ");
const concerning = (column, pairs) => pairs.filter((pair) => endsOf(pair).includes(column?.number));
const numberOf = (anchor) => anchor.getAttribute("href").replace("#column-", "");

function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const copyInto = (tag, source) => make(tag, ...source.cloneNode(true).childNodes);

// A column's entry, the evidence for each of its links, and whatever else is said of it.
function describe(column) {
  const parts = [copyInto("article", column.entry)];
  const links = concerning(column, rows);
  if (links.length) parts.push(make("h4", "The evidence"));
  for (const row of links) {
    const link = make("div", ...[...row.cells].map((cell) => copyInto("p", cell)));
    link.className = "link";
    parts.push(link);
  }
  for (const list of all(".pairs")) {
    const items = concerning(column, all("li", list)).map((item) => copyInto("li", item));
    if (items.length) {
      parts.push(copyInto("h4", list.parentElement.querySelector("h2")), make("ul", ...items));
    }
  }
  return parts;
}

function highlight(column) {
  const near = new Set([column?.number, ...concerning(column, rows).flatMap(endsOf)]);
  for (const line of all(".line", graph)) {
    line.classList.toggle("near", endsOf(line).includes(column?.number));
  }
  for (const box of all(".box", graph)) {
    box.classList.toggle("near", near.has(numberOf(box)));
    box.classList.toggle("chosen", numberOf(box) === column?.number);
  }
  const box = graph.querySelector(".chosen:not(.lag)");
  graph.classList.toggle("focused", box !== null);
  if (box) {
    zoomTo(Math.max(scale, LEGIBLE_SCALE));
    centreOn(box);
  }
}

// With no column, nothing is chosen.
function choose(column) {
  byId("chosen").replaceChildren(...(column ? describe(column) : []));
  highlight(column);
}

// The exact name comes first, and then the names that begin with the text.
function matching(text) {
  const key = folded(text);
  const rank = (column) => {
    if (column.name === text) return 0;
    if (column.key === key) return 1;
    return column.key.startsWith(key) ? 2 : 3;
  };
  const matches = key ? columns.filter((column) => column.key.includes(key)) : [];
  return matches.sort((a, b) => rank(a) - rank(b));
}

function offer(matches, status) {
  const buttons = matches.slice(0, MAX_MATCHES).map((column) => {
    const button = make("button", column.name);
    button.addEventListener("click", () => choose(column));
    return button;
  });
  byId("matches").replaceChildren(...(matches.length > 1 ? buttons : []));
  byId("status").textContent = status;
}

function showSearch() {
  const matches = matching(search.value);
  let status = `${matches.length} columns match.`;
  if (matches.length > MAX_MATCHES) status += ` These are the first ${MAX_MATCHES}.`;
  if (matches.length === 1) status = "One column matches.";
  if (matches.length === 0) status = folded(search.value) ? "No column has that in its name." : HINT;
  offer(matches, status);
  choose(matches[0]);
}

search.addEventListener("input", showSearch);

document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='#column-']");
  if (!anchor) return;
  event.preventDefault();
  const column = columns[numberOf(anchor)];
  search.value = column.name;
  offer([], "Empty the search box to see all the columns again.");
  choose(column);
  // This entry in the history lets the Back button return to the place of the click.
  if (!anchor.closest("#picture")) history.pushState(null, "");
  const { top } = search.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("picture").scrollIntoView();
});

showSearch();
zoomTo(Math.max(scaleToFit(), LEGIBLE_SCALE));
const firstBox = all(".box", graph).sort((a, b) => middleOf(a).y - middleOf(b).y)[0];
if (firstBox) centreOn(firstBox);
