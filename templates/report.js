// The page is complete without this. It adds navigation, sorting, filtering, the heatmap's controls and the slider.
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

function createButton(label, onClick) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent: label });
  element.addEventListener("click", onClick);
  return element;
}

// Buttons, since #anchor links do not work in MLflow's frame.
const nav = document.querySelector("nav");
for (const heading of queryAll("h2")) nav.append(createButton(heading.textContent, () => heading.scrollIntoView()));
nav.hidden = false;

function sortRows(header, body) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const sibling of header.parentNode.cells) sibling.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  for (const row of header.closest("table").rows) {
    for (const cell of row.cells) cell.classList.toggle("sort-column", cell.cellIndex === header.cellIndex);
  }
  const getText = (row) => row.cells[header.cellIndex].firstChild?.textContent ?? "";
  const getNumber = (row) => parseFloat(getText(row).replaceAll(",", "").replace("−", "-"));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compareRows = header.cellIndex
    ? (a, b) => isNaN(getNumber(a)) - isNaN(getNumber(b)) || sign * (getNumber(a) - getNumber(b))
    : (a, b) => sign * collator.compare(getText(a), getText(b));
  body.append(...[...body.rows].sort(compareRows));
}

// A table that was filtered or sorted says so, on screen and in print.
for (const container of queryAll(".sortable")) {
  const body = container.querySelector("tbody");
  const status = Object.assign(document.createElement("p"), { className: "note", role: "status", hidden: true });
  const filter = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter by name", autocomplete: "off" });
  const defaultOrderNote = container.closest("section").querySelector(".default-order");
  const printNote = container.nextElementSibling?.matches(".print-only") ? container.nextElementSibling : null;
  function updateTable() {
    const query = filter.value.trim();
    let visibleCount = 0;
    for (const row of body.rows) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(query.toLowerCase());
      row.classList.toggle("printable", !row.hidden && ++visibleCount <= 60);
    }
    const sortedHeader = container.querySelector("[aria-sort]");
    const messages = [];
    if (query) messages.push(`${visibleCount || "None"} of the ${body.rows.length} rows ${visibleCount > 1 ? "have" : "has"} “${query}” in the name.`);
    if (sortedHeader) messages.push(`Sorted by ${sortedHeader.textContent.trim()}, ${sortedHeader.getAttribute("aria-sort")}.`);
    status.textContent = messages.join(" ");
    status.hidden = !messages.length;
    if (defaultOrderNote) defaultOrderNote.hidden = Boolean(sortedHeader);
    if (printNote) {
      printNote.hidden = visibleCount <= 60;
      printNote.querySelector("span").textContent = visibleCount;
    }
    container.classList.add("modified");
    container.scrollTop = 0;
  }
  for (const header of queryAll("thead th:not(.interval-plot)", container)) {
    header.replaceChildren(createButton(header.textContent, () => (sortRows(header, body), updateTable())));
  }
  filter.setAttribute("aria-label", `Filter ${container.getAttribute("aria-label").toLowerCase()} by name`);
  filter.addEventListener("input", updateTable);
  container.before(...(body.rows.length > 12 ? [filter] : []), status);
}

const DIRECTION_BY_KEY = { ArrowLeft: ["x", -1], ArrowRight: ["x", 1], ArrowUp: ["y", -1], ArrowDown: ["y", 1] };
const getErrorGroup = (cell) => document.getElementById(`cell-${cell.dataset.cell}`);
let selectedCell = null;

function showExamples(cell) {
  const group = getErrorGroup(cell);
  for (let details = group; details; details = details.parentElement.closest("details")) details.open = true;
  selectedCell = cell;
  group.scrollIntoView();
  group.querySelector("summary").focus();
}

// Left and right move in row-major order, and up and down in column-major order, so each reaches every cell.
function findAdjacentCell(cells, cell, [axis, step]) {
  const getOffset = (a, b, name) => a.getAttribute(name) - b.getAttribute(name);
  const ordered = [...cells].sort((a, b) => getOffset(a, b, axis === "x" ? "y" : "x") || getOffset(a, b, axis));
  return ordered[ordered.indexOf(cell) + step] ?? cell;
}

// A heatmap is one tab stop: only its last focused cell has a tabindex of 0.
for (const heatmap of new Set(queryAll(".heatmap-cell").map((cell) => cell.ownerSVGElement))) {
  const cells = queryAll(".heatmap-cell", heatmap);
  const setTabStop = (target) => cells.forEach((cell) => cell.setAttribute("tabindex", cell === target ? 0 : -1));
  heatmap.setAttribute("role", "group");
  setTabStop(cells[0]);
  for (const cell of cells) {
    cell.setAttribute("role", "button");
    cell.setAttribute("aria-label", getErrorGroup(cell).querySelector("summary").textContent);
    cell.addEventListener("focus", () => setTabStop(cell));
    cell.addEventListener("click", () => showExamples(cell));
    cell.addEventListener("keydown", (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key in DIRECTION_BY_KEY) findAdjacentCell(cells, cell, DIRECTION_BY_KEY[event.key]).focus();
      else if (event.key === "Enter" || event.key === " ") showExamples(cell);
      else return;
      event.preventDefault();
    });
  }
}
document.getElementById("examples")?.addEventListener("keydown", (event) => {
  if (event.key === "Escape") selectedCell?.focus();
});

for (const hint of queryAll(".requires-script")) hint.hidden = false;

for (const slider of queryAll(".slider")) {
  const valuesByThreshold = JSON.parse(slider.dataset.values);
  const input = slider.querySelector("input");
  const updateSlider = () => {
    queryAll("dd", slider).forEach((cell, index) => (cell.textContent = valuesByThreshold[input.value][index]));
    input.setAttribute("aria-valuetext", valuesByThreshold[input.value][0]);
    for (const marker of queryAll(".threshold-marker")) {
      const [x, y] = marker.dataset.positions.split(" ")[input.value].split(",");
      const isInside = !isNaN(x - y);
      marker.setAttribute("visibility", isInside ? "visible" : "hidden");
      if (isInside) marker.setAttribute("transform", `translate(${x} ${y})`);
    }
  };
  input.addEventListener("input", updateSlider);
  addEventListener("pageshow", updateSlider); // Going back may restore the thumb.
  input.hidden = false;
  updateSlider();
}

// Collapsed <details> elements are opened for printing.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = queryAll("details:not([open])").filter((details) => !details.closest(".screen-only"));
  for (const details of openedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});
