// Tile layouts: which thread and register hold each element. A digit is [size, axis, stride].

const countOf = (digits) => digits.reduce((product, [size]) => product * size, 1);

// How far each value of the digits moves from the tile's first element, on each axis.
function distancesOf(digits, rank) {
  return Array.from({ length: countOf(digits) }, (_, number) => {
    const distance = Array(rank).fill(0);
    for (const [size, axis, stride] of digits) {
      if (axis >= 0) distance[axis] += (number % size) * stride;
      number = Math.floor(number / size);
    }
    return distance;
  });
}

// By row-major position: the lowest thread that holds the element, and in which register.
function holdersOf({ shape, threads, registers }) {
  const size = shape.reduce((product, extent) => product * extent, 1);
  const holders = { thread: new Int32Array(size).fill(-1), register: new Int32Array(size) };
  const inThread = distancesOf(registers, shape.length);
  distancesOf(threads, shape.length).forEach((start, thread) => inThread.forEach((distance, register) => {
    const at = shape.reduce((flat, extent, i) => (start[i] + distance[i] < extent ? flat * extent + start[i] + distance[i] : NaN), 0);
    if (!(holders.thread[at] < 0)) return;
    holders.thread[at] = thread;
    holders.register[at] = register;
  }));
  return holders;
}

function spellDigits(digits, rank) {
  const axisName = (axis) => (rank > 2 ? `axis ${axis}` : rank === 2 && axis === 0 ? "down" : "across");
  const merged = [];
  for (const [size, axis, stride] of digits.filter(([size]) => size > 1)) {
    const last = merged.at(-1);
    if (last?.[1] === axis && last[0] * last[2] === stride) last[0] *= size;
    else merged.push([size, axis, stride]);
  }
  return merged.map(([size, axis, stride]) => (axis < 0 ? `${size} copies` : `${size} ${axisName(axis)}${stride > 1 ? ` (step ${stride})` : ""}`)).join(", ");
}

function layoutCard(layout) {
  const { shape, threads, registers } = layout;
  const holders = (layout.holders ??= holdersOf(layout));
  const columns = shape.length > 1 ? shape.at(-1) : Math.min(shape[0], 64);
  const rows = Math.ceil(holders.thread.length / columns);
  const cell = Math.min(192 / rows, 256 / columns, 16);
  const [dx, dy] = [columns, rows].map((count) => Math.max(cell, 8 / count));
  const pen = newCanvas(columns * dx, rows * dy);
  const paint = (chosen) => {
    holders.thread.forEach((thread, at) => {
      const [wave, lane] = [Math.floor(thread / facts.wave_size), thread % facts.wave_size];
      pen.fillStyle = thread === chosen ? "#000" : `hsl(${(210 + wave * 137.5) % 360} 65% ${82 - (34 * lane) / facts.wave_size - 6 * (lane % 2)}%)`;
      pen.fillRect((at % columns) * dx, Math.floor(at / columns) * dy, Math.ceil(dx), Math.ceil(dy));
    });
  };
  const readout = make("p.readout", "Thread 0 is black. Point at any element.");
  let chosen = 0;
  pen.canvas.onmousemove = (event) => {
    const within = (offset, step, count) => Math.max(Math.min(Math.floor(offset / step), count - 1), 0);
    const at = Math.min(within(event.offsetY, dy, rows) * columns + within(event.offsetX, dx, columns), holders.thread.length - 1);
    const indices = shape.map((extent, i) => Math.floor(at / shape.slice(i + 1).reduce((a, b) => a * b, 1)) % extent);
    const thread = holders.thread[at];
    readout.textContent = `[${indices.join(", ")}] is value ${holders.register[at]} of thread ${thread}: wave ${Math.floor(thread / facts.wave_size)}, lane ${thread % facts.wave_size}.`;
    if (chosen !== thread) paint((chosen = thread));
  };
  paint(chosen);
  const part = (digits, noun, suffix) => make("p", make("b", counted(countOf(digits), noun), suffix), countOf(digits) > 1 ? `: ${spellDigits(digits, shape.length)}` : "");
  return make("div.card", make("h3", `${shape.join(" × ")}${shape.length > 1 ? "" : " long"} `, make("span.faint", lineLinks(layout.lines))),
    make("div.layout", make("span", pen.canvas), make("div", make("p", make("code", layout.users.join(", ") || "a copy, or a step inside an operation")),
      part(threads, "thread", ""), part(registers, "value", " each"), make("div.faint", readout))));
}

function layoutDeck() {
  const note = "Each wave has a hue, and its lanes grow darker. Threads and values are numbered with the first direction running fastest.";
  const layouts = [...facts.layouts].sort((a, b) => (a.lines[0] ?? Infinity) - (b.lines[0] ?? Infinity) || 0);
  return new Deck(layouts, layoutCard, { note, empty: "The kernel has no tiles.", pageSize: 6 });
}
