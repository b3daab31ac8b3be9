// The grids, the selection of chunks, and the command that it gives.

import { byId, copyable, draw, el } from "./dom.js";
import { Grid, STATES } from "./grid.js";
import { between, countOf, parseRanges, showRanges, size } from "./notation.js";

const HINT = "Click, shift-click or drag to select chunks. Point at one to see its file.";
const grid = new Grid(byId("chunks"));
const laterGrids = new Map();
// By recipe, and by the files' names: a new plan may give the same files other numbers.
const selections = new Map();
let recipe, chunks, stages, selection, anchor, cursor, drag;
let isRangeValid = true;
let isByKeys = true;

export function showChunks(shown, picture, files) {
  const all = picture.stages;
  stages = all.filter(({ unit }) => unit === "chunk");
  const isNew = files !== chunks;
  recipe = shown;
  chunks = files;
  grid.show(stages);
  if (isNew) {
    const names = selections.get(recipe.name) ?? new Set();
    anchor = cursor = drag = null;
    byId("force").checked = false;
    byId("pointed").textContent = HINT;
    select(chunks.flatMap(([name], n) => (names.has(name) ? [n] : [])));
    grid.reveal(having("f")[0] ?? having("r")[0] ?? having("sm")[0] ?? 0);
  }
  showSelection();
  showLater(all.filter(({ unit }) => unit !== "chunk"));
}

function showLater(later) {
  const kinds = [...new Set(later.map(({ unit }) => unit))];
  for (const kind of kinds) if (!laterGrids.has(kind)) laterGrids.set(kind, new Grid(el("div", { className: "grid" }), 22));
  draw(byId("later"), kinds, () => kinds.map((kind) => laterGrids.get(kind).element));
  for (const kind of kinds) {
    const own = later.filter(({ unit }) => unit === kind);
    const other = laterGrids.get(kind);
    // Until earlier stages have settled how many units there are, one cell stands for them.
    other.show(own.map((stage) => ({ ...stage, states: stage.states || "m" })));
    if (!own[0].states) other.counts.forEach((count) => (count.textContent = "waits"));
    other.element.onpointermove = (event) => {
      const n = other.numberAt(event);
      if (n !== null) point(own[0].labels[n] ?? `The ${kind}s are not known yet`, own, n);
    };
  }
}

function point(title, own, n) {
  const states = own.map(({ stage, states }) => `${stage} ${STATES[states?.[n] ?? "m"]}`);
  byId("pointed").textContent = `${title}: ${states.join(", ")}`;
}

function pointAtChunk(n) {
  const [name, bytes, skipped] = chunks[n];
  const facts = [bytes !== null && size(bytes), skipped].filter(Boolean).join(", ");
  point(`Chunk ${n}, ${name}${facts && ` (${facts})`}`, stages, n);
}

function select(numbers, isTyped = false) {
  selection = new Set(numbers);
  selections.set(recipe.name, new Set([...selection].map((n) => chunks[n][0])));
  isRangeValid = true;
  if (!isTyped) byId("range").value = showRanges(selection);
  showSelection();
}

function selectAndShow(numbers, isTyped = false) {
  select(numbers, isTyped);
  grid.reveal([...numbers][0]);
}

const having = (letters) => [...chunks.keys()].filter((n) => stages.some((s) => letters.includes(s.states[n])));

function showSelection() {
  grid.mark(selection, isByKeys ? (cursor ?? 0) : null);
  const force = byId("force").checked;
  const unfinished = having("rfsm");
  const bytes = [...selection].reduce((sum, n) => sum + chunks[n][1], 0);
  const isBuilt = !force && !unfinished.some((n) => selection.has(n));
  const summary = `${countOf(selection.size, "chunk")}, ${size(bytes)}${isBuilt ? ", already built" : ""}`;
  const fault = `Write a range such as 5-12,20. The chunks are 0-${chunks.length - 1}.`;
  byId("range").ariaInvalid = !isRangeValid;
  byId("selected").textContent = !isRangeValid ? fault : selection.size ? summary : "";
  byId("select-unfinished").disabled = !unfinished.length;
  byId("select-failed").disabled = !having("f").length;
  byId("backfill").hidden = !recipe.dag;
  const [start, end] = recipe.backfill;
  const words = [start, selection.size && `--chunks ${showRanges(selection)}`, force && "--force", end];
  draw(byId("command"), isRangeValid && words.filter(Boolean).join(" "), (text) => text && copyable("Backfill", text));
}

// A click or Space turns one chunk on or off. Shift and dragging carry that over a run of them.
function begin(n, extend) {
  const adds = extend || !selection.has(n);
  if (!extend || anchor === null) anchor = n;
  drag = { before: selection, adds };
  reach(n);
}

function reach(n) {
  const run = new Set(between(anchor, n));
  cursor = n;
  select(drag.adds ? [...drag.before, ...run] : [...drag.before].filter((each) => !run.has(each)));
}

grid.element.onpointerdown = (event) => {
  const n = grid.numberAt(event);
  isByKeys = false;
  if (n !== null && event.button === 0) begin(n, event.shiftKey);
};
grid.element.onpointermove = (event) => {
  const n = grid.numberAt(event);
  if (n === null) return;
  pointAtChunk(n);
  if (drag && event.buttons && n !== cursor) reach(n);
};
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (drag = null));

grid.element.onblur = () => (isByKeys = true);
grid.element.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -grid.across, ArrowDown: grid.across, " ": 0 }[event.key];
  if (event.key === "Escape") select([]);
  if (step === undefined) return;
  event.preventDefault();
  isByKeys = true;
  const from = cursor ?? 0;
  cursor = Math.max(0, Math.min(chunks.length - 1, from + step));
  if (step && event.shiftKey) anchor = from;
  if (!step || event.shiftKey) begin(cursor, event.shiftKey);
  drag = null;
  showSelection();
  pointAtChunk(cursor);
  grid.columns[cursor].scrollIntoView({ block: "nearest" });
};

byId("range").oninput = ({ target }) => {
  const numbers = parseRanges(target.value, chunks.length);
  isRangeValid = numbers !== null;
  if (numbers) selectAndShow(numbers, true);
  else showSelection();
};
byId("force").onchange = showSelection;
byId("select-unfinished").onclick = () => selectAndShow(having("fsm"));
byId("select-failed").onclick = () => selectAndShow(having("f"));
byId("select-none").onclick = () => select([]);
byId("legend").append(
  ...Object.values(STATES).map((state) => el("span", {}, el("i", { className: `cell ${state}` }), state)),
);
