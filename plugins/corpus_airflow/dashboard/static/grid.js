// A grid of units by stage, wrapped into bands. A refresh touches only the cells that have changed.

import { el } from "./dom.js";
import { number } from "./notation.js";

export const STATES = { d: "done", r: "running", f: "failed", s: "stale", m: "missing", "-": "skipped" };
const MARGINS = 190; // pixels, for a stage's name and its count

export class Grid {
  constructor(element, widest = 26) {
    this.element = element;
    this.pitches = [widest, 22, 18];
    this.columns = [];
  }

  show(stages) {
    const count = stages[0].states.length;
    const room = this.element.closest("main").clientWidth - 48 - MARGINS;
    const pitch = this.pitches.find((width) => count * width <= room) ?? (count <= 300 ? 18 : 13);
    this.across = count * pitch <= room ? count : Math.max(10, Math.floor(room / pitch / 10) * 10);
    const shape = JSON.stringify([stages.map(({ stage }) => stage), count, pitch, this.across]);
    if (shape !== this.shape) this.#lay(stages, count, pitch);
    this.shape = shape;
    stages.forEach(({ states }, row) => {
      const before = this.states[row];
      for (let n = 0; n < count; n++) {
        if (states[n] !== before[n]) this.columns[n].children[row].className = `cell ${STATES[states[n]]}`;
      }
      this.states[row] = states;
      const done = number(states.split("d").length - 1);
      this.counts[row].textContent = `${done} / ${number(states.replaceAll("-", "").length)}`;
    });
  }

  mark(selection, cursor) {
    this.columns.forEach((column, n) => {
      column.classList.toggle("selected", selection.has(n));
      column.classList.toggle("cursor", n === cursor);
    });
  }

  // Scrolls a long grid, and not the page around it.
  reveal(n) {
    if (n === undefined) return;
    const [box, cell] = [this.element, this.columns[n]].map((each) => each.getBoundingClientRect());
    if (cell.top < box.top || cell.bottom > box.bottom) this.element.scrollTop += cell.top - box.top - box.height / 3;
  }

  numberAt(event) {
    const column = document.elementFromPoint(event.clientX, event.clientY)?.closest(".column");
    return column && this.element.contains(column) ? Number(column.dataset.number) : null;
  }

  #lay(stages, count, pitch) {
    this.states = stages.map(() => "");
    this.counts = stages.map(() => el("span"));
    const blank = el("div", { className: "column" }, stages.map(() => el("i")));
    this.columns = Array.from({ length: count }, (_, n) => {
      const column = blank.cloneNode(true);
      column.dataset.number = n;
      if (pitch >= 22 || n % (pitch >= 18 ? 5 : 10) === 0) column.dataset.tick = n;
      return column;
    });
    const bands = [];
    for (let first = 0; first < count; first += this.across) {
      const names = el("div", { className: "names" }, stages.map(({ stage }) => el("span", {}, stage)));
      const counts = !first && el("div", { className: "counts" }, this.counts);
      bands.push(el("div", { className: "band" }, names, this.columns.slice(first, first + this.across), counts));
    }
    this.element.classList.toggle("dense", pitch < 22);
    this.element.style.setProperty("--pitch", `${pitch}px`);
    this.element.style.setProperty("--rows", stages.length);
    this.element.replaceChildren(...bands);
  }
}
