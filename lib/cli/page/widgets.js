// The parts that every pane is made of. Text from the kernel reaches the page only as text nodes.

const facts = JSON.parse(document.getElementById("facts").textContent);
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const greatest = (items, of) => items.reduce((most, item) => Math.max(most, of(item)), 0);

// make("div.card.wide", ...children). A child is an element, a string or null.
function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) if (child !== null) element.append(child);
  return element;
}

// A canvas context that counts in CSS pixels, and is sharp on any screen.
function prepare(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function newCanvas(width, height) {
  const canvas = make("canvas");
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  return prepare(canvas, width, height);
}

// What links the panes: a line of the source, or text to find. `from` is the view that chose it, and stays put.
const selection = {
  line: 0,
  text: "",
  views: new Set(),
  set(line, text = "", from = null) {
    Object.assign(this, { line, text });
    if (!text) byId("find").value = "";
    for (const view of this.views) view.follow(view !== from);
  },
};

function lineLink(line, text = `line ${line}`) {
  const link = make("a", text);
  link.onclick = (event) => {
    event.stopPropagation();
    selection.set(line);
  };
  return link;
}

function lineLinks(lines) {
  const mostShown = 6;
  const known = lines.filter((line) => line > 0);
  const links = known.slice(0, mostShown).flatMap((line, i) => (i ? [", ", lineLink(line, `${line}`)] : [lineLink(line, `${known.length > 1 ? "lines" : "line"} ${line}`)]));
  return known.length > mostShown ? [...links, ", ..."] : links;
}

// Text in which each "line N" is a link.
const withLinks = (text) => text.split(/\b(line \d+)/).map((part, i) => (i % 2 ? lineLink(Number(part.slice(5))) : part));

function tabs(names, choose) {
  const buttons = names.map((name) => make("button", name));
  const pick = (chosen) => {
    buttons.forEach((button, i) => button.setAttribute("aria-selected", i === chosen));
    choose(chosen);
  };
  buttons.forEach((button, i) => {
    button.setAttribute("role", "tab");
    button.onclick = () => pick(i);
  });
  return { element: make("div.tabs", buttons), pick };
}

// "3 of 40", with buttons that call `step` with -1 and 1.
function stepper(step) {
  const label = make("span");
  const button = (text, title, by) => Object.assign(make("button", text), { title, onclick: () => step(by) });
  const element = make("span.stepper", label, button("‹", "Previous", -1), button("›", "Next", 1));
  return {
    element,
    show(text) {
      label.textContent = text;
      element.hidden = !text;
    },
  };
}

// Rows of [source line, text, ...]. Only those in sight exist, so there may be any number.
class List {
  static rowHeight = 18;

  constructor(rows, render) {
    Object.assign(this, { rows, render, elements: new Map(), runs: [], current: 0, onDraw: () => {} });
    this.sheet = make("div.sheet");
    this.sheet.style.height = `${rows.length * List.rowHeight}px`;
    this.sheet.style.width = `${greatest(rows, (row) => row[1].length) + 20}ch`;
    this.sheet.style.setProperty("--gutter", `${String(greatest(rows, (row) => row[0])).length + 2}ch`);
    this.element = Object.assign(make("div.list", this.sheet), { tabIndex: 0, onscroll: () => this.draw() });
    this.stepper = stepper((by) => this.step(by));
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  isMarked([line, text]) {
    return selection.text ? text.includes(selection.text) : line > 0 && line === selection.line;
  }

  // The first row in sight, and the one after the last.
  window() {
    const { clientHeight } = this.element;
    const scrollTop = Math.max(this.element.scrollTop, 0); // a list that bounces goes past its top
    return [Math.floor(scrollTop / List.rowHeight), Math.min(Math.ceil((scrollTop + clientHeight) / List.rowHeight), this.rows.length)];
  }

  newRow(index) {
    const row = this.rows[index];
    const element = this.render(row);
    element.style.top = `${index * List.rowHeight}px`;
    const endsDrag = () => !getSelection().isCollapsed && getSelection().containsNode(element, true);
    element.onclick = () => endsDrag() || selection.set(row[0], "", this);
    return element;
  }

  // A row that stays in sight keeps its element. Replacing it would lose a click under way, and selected text.
  draw() {
    const [first, end] = this.window();
    for (const [index, element] of this.elements) {
      if (index >= first && index < end) continue;
      element.remove();
      this.elements.delete(index);
    }
    for (let index = end - 1; index >= first; --index) {
      if (!this.elements.has(index)) {
        this.elements.set(index, this.sheet.insertBefore(this.newRow(index), this.elements.get(index + 1) ?? null));
      }
      this.elements.get(index).classList.toggle("marked", this.isMarked(this.rows[index]));
    }
    this.onDraw();
  }

  scrollTo(index) {
    this.element.scrollTop = (index - 3) * List.rowHeight;
    this.draw();
  }

  // A run is [the first of some marked rows, the one after the last]. The longest comes into sight, since
  // scheduling scatters a line's first instructions among others.
  follow(mayScroll) {
    this.runs = [];
    this.rows.forEach((row, i) => {
      if (!this.isMarked(row)) return;
      if (this.runs.at(-1)?.[1] !== i) this.runs.push([i, i]);
      ++this.runs.at(-1)[1];
    });
    const lengths = this.runs.map(([first, end]) => end - first);
    const count = lengths.reduce((sum, length) => sum + length, 0);
    this.current = lengths.indexOf(greatest(lengths, (length) => length));
    this.stepper.show(count > 1 ? counted(count, "row") : "");
    const [first, end] = this.window();
    const goal = this.runs[this.current];
    if (mayScroll && goal && (goal[0] < first || Math.min(goal[1], goal[0] + 8) >= end)) this.scrollTo(goal[0]);
    this.draw();
  }

  step(by) {
    this.current = (this.current + by + this.runs.length) % this.runs.length;
    this.stepper.show(`${this.current + 1} of ${this.runs.length}`);
    this.scrollTo(this.runs[this.current][0]);
  }
}

// Cards for items that have `lines`, a page at a time.
class Deck {
  constructor(items, render, { note = "", empty = "", pageSize = 24 }) {
    Object.assign(this, { items, render, pageSize, page: 0 });
    this.pages = Math.max(Math.ceil(items.length / pageSize), 1);
    this.cards = make("div.cards");
    this.element = make("div.deck", items.length && !note ? null : make("p", items.length ? note : empty), this.cards);
    this.stepper = stepper((by) => {
      this.page = (this.page + by + this.pages) % this.pages;
      this.draw();
    });
  }

  isMarked(item) {
    return selection.line > 0 && item.lines.includes(selection.line);
  }

  draw() {
    const shown = this.items.slice(this.page * this.pageSize, (this.page + 1) * this.pageSize);
    this.cards.replaceChildren(...shown.map((item) => {
      const card = this.render(item);
      card.classList.toggle("marked", this.isMarked(item));
      return card;
    }));
    this.stepper.show(this.pages > 1 ? `page ${this.page + 1} of ${this.pages}` : "");
  }

  follow() {
    const first = this.items.findIndex((item) => this.isMarked(item));
    if (first >= 0) this.page = Math.floor(first / this.pageSize);
    this.draw();
    for (const marked of this.cards.querySelectorAll(".site.marked")) marked.parentNode.scrollTop = marked.offsetTop;
    this.cards.querySelector(".marked")?.scrollIntoView({ block: "nearest" });
  }
}

// Shows one List or Deck at a time in a section. Each is made when first shown.
function slotIn(section, makers) {
  const made = [];
  let shown = null;
  return (index) => {
    selection.views.delete(shown);
    shown?.element.remove();
    shown?.stepper.element.remove();
    shown = made[index] ??= makers[index]();
    section.append(shown.element);
    section.querySelector(".bar").append(shown.stepper.element);
    selection.views.add(shown);
    shown.follow(true);
  };
}
