// Access ranges: for each buffer, the elements that one workgroup touches.

// The axes by falling stride, if each offset then has one place on them. Else memory is drawn as one row.
function axesOf({ extents, strides }) {
  const axes = (extents ?? []).map((extent, i) => ({ extent, stride: strides[i], number: i })).sort((a, b) => b.stride - a.stride);
  const nests = axes.every(({ stride }, i) => stride >= (i + 1 < axes.length ? axes[i + 1].stride * axes[i + 1].extent : 1));
  return axes.length && nests ? axes : [{ extent: null, stride: 1, number: 0 }];
}

// Cuts a site's runs into pieces of one row each: { at: [an index on each axis], count, isFirst }.
function piecesOf(site, axes) {
  const last = axes.at(-1);
  const pieces = [];
  for (const [begin, count, isFirst] of site.runs) {
    for (let offset = begin; offset < begin + count;) {
      let rest = offset;
      const at = axes.map(({ stride }) => {
        const index = Math.floor(rest / stride);
        rest -= index * stride;
        return index;
      });
      const room = last.stride > 1 ? 1 : last.extent === null ? Infinity : Math.max(last.extent - at.at(-1), 1);
      pieces.push({ at, count: Math.min(begin + count - offset, room), isFirst });
      offset += pieces.at(-1).count;
    }
  }
  return pieces;
}

// For each axis, the first index and the one after the last.
function boundsOf(pieces, axes) {
  const bounds = axes.map(() => [Infinity, -Infinity]);
  for (const { at, count } of pieces) {
    bounds.forEach((bound, i) => {
      bound[0] = Math.min(bound[0], at[i]);
      bound[1] = Math.max(bound[1], at[i] + (i === axes.length - 1 ? count : 1));
    });
  }
  return bounds;
}

// Draws the last two axes, between the bounds. If the chosen line touches the buffer, only that is drawn.
function drawElements(sites, bounds, mostWidth, mostHeight) {
  const [[top, bottom], [left, right]] = bounds.length > 1 ? bounds.slice(-2) : [[0, 1], bounds[0]];
  // Cells are square, but for an axis so short that it would vanish. Large ones take whole pixels.
  const square = Math.min(mostWidth / (right - left), mostHeight / (bottom - top), 16);
  const sizeFor = (count) => Math.max(square, Math.min(48 / count, 16));
  const [dx, dy] = [right - left, bottom - top].map(sizeFor).map((size) => (size >= 3 ? Math.floor(size) : size));
  const [width, height] = [Math.ceil((right - left) * dx), Math.ceil((bottom - top) * dy)];
  const pen = newCanvas(width, height);
  pen.fillStyle = colour("rule");
  pen.globalAlpha = 0.5;
  pen.fillRect(0, 0, width, height);
  const anyChosen = sites.some((site) => site.line === selection.line);
  const shown = anyChosen ? sites.filter((site) => site.line === selection.line) : sites;
  const shownVerbs = [...new Set(shown.map((site) => site.verb))];
  for (const [verb, isFirst] of shownVerbs.flatMap((verb) => [[verb, 0], [verb, 1]])) {
    // Reads and writes share each element's height, where there is room.
    const parts = dy >= 3 ? shownVerbs.length : 1;
    const below = (shownVerbs.indexOf(verb) % parts) / parts;
    pen.fillStyle = colour(verb);
    pen.globalAlpha = isFirst ? 1 : 0.4;
    pen.beginPath();
    for (const piece of shown.filter((site) => site.verb === verb).flatMap((site) => site.pieces)) {
      if (piece.isFirst !== isFirst) continue;
      const row = bounds.length > 1 ? piece.at.at(-2) : 0;
      pen.rect((piece.at.at(-1) - left) * dx, (row - top + below) * dy, Math.max(piece.count * dx, 1.5), Math.max(dy / parts, 1.5));
    }
    pen.fill();
  }
  pen.globalAlpha = 1;
  for (let i = 1; dx >= 3 && i < right - left; ++i) pen.clearRect(i * dx - 1, 0, 1, height);
  for (let i = 1; dy >= 3 && i < bottom - top; ++i) pen.clearRect(0, i * dy - 1, width, 1);
  return pen.canvas;
}

function spellBounds(bounds, axes) {
  const texts = [];
  bounds.forEach(([first, end], i) => (texts[axes[i].number] = end - first === 1 ? `${first}` : `${first}..${end}`));
  return `[${texts.join(", ")}]`;
}

function siteRow(site, axes) {
  const where = site.pieces.length ? make("code", spellBounds(boundsOf(site.pieces, axes), axes)) : site.undrawn ? `at ${site.offset}` : "nothing in this launch";
  const caveats = [
    site.accesses > 1 && `${site.accesses} accesses`,
    site.undrawn && `${site.undrawn === site.accesses ? "" : `${site.undrawn} `}not drawn: only a run can tell`,
    site.may_be_fewer && "or fewer, by a test of data",
    site.is_cut_short && "drawn in part",
  ].filter(Boolean);
  const row = make("div.site", lineLink(site.line), " ", make(`b.${site.verb}`, site.verb), " ", where, make("span.faint", caveats.length ? ` (${caveats.join("; ")})` : ""));
  row.classList.toggle("marked", site.line === selection.line);
  row.title = `At ${site.offset}`;
  row.onclick = () => selection.set(site.line);
  return row;
}

function bufferCard(buffer) {
  const axes = axesOf(buffer);
  for (const site of buffer.sites) site.pieces ??= piecesOf(site, axes);
  const pieces = buffer.sites.flatMap((site) => site.pieces);
  const pictures = make("div.pictures");
  if (pieces.length) {
    const near = boundsOf(pieces, axes);
    const whole = axes.map(({ extent }) => [0, extent]);
    const cells = (bounds) => bounds.slice(-2).reduce((product, [first, end]) => product * (end - first), 1);
    const zooms = axes[0].extent === null || cells(near) < 0.8 * cells(whole);
    const of = axes.length > 2 ? ", last two axes" : "";
    if (axes[0].extent !== null) pictures.append(make("div", drawElements(buffer.sites, whole, zooms ? 104 : 410, zooms ? 104 : 130), `the whole${zooms ? "" : of}`));
    if (zooms) pictures.append(make("div", drawElements(buffer.sites, near, axes[0].extent === null ? 410 : 296, 104), `${spellBounds(near, axes)}${of}`));
  }
  const type = `${buffer.element}[${buffer.extents?.join(", ") ?? "?"}]`;
  const flat = buffer.extents?.length > 1 && axes[0].extent === null ? ", by offset" : "";
  const mostSites = 200;
  const chosen = Math.max(buffer.sites.findIndex((site) => site.line === selection.line) - mostSites / 2, 0);
  return make("div.card.buffer", make("h3", buffer.name, make("span.faint", `  ${buffer.space === "global" ? "" : `${buffer.space} `}${type}${flat}`)), pictures,
    make("div.sites", buffer.sites.slice(chosen, chosen + mostSites).map((site) => siteRow(site, axes)),
      buffer.sites.length > mostSites ? make("p.faint", `${mostSites} of ${buffer.sites.length} are listed; choose a line for others`) : null));
}

// Buffers whose lives do not overlap may share bytes, and then lie on different shelves.
function sharedCard() {
  const total = greatest(facts.shared, ({ offset, bytes }) => offset + bytes);
  const shelves = [];
  const slots = [...facts.shared].sort((a, b) => a.offset - b.offset).map(({ name, line, offset, bytes, swizzled }) => {
    const free = shelves.findIndex((end) => end <= offset);
    const shelf = free < 0 ? shelves.length : free;
    shelves[shelf] = offset + bytes;
    const text = `${name}: ${counted(bytes, "byte")} at ${offset}${swizzled ? ", swizzled" : ""}`;
    const slot = Object.assign(make("div.slot.cut", text), { title: text, onclick: () => selection.set(line) });
    Object.assign(slot.style, { left: `${(100 * offset) / total}%`, width: `${(100 * bytes) / total}%`, top: `${shelf * 22}px` });
    return slot;
  });
  const picture = make("div.slots", slots);
  picture.style.height = `${shelves.length * 22 - 2}px`;
  return make("div.card.wide", make("h3", "Shared memory", make("span.faint", `  ${counted(total, "byte")}`)), picture);
}

function memoryDeck() {
  const items = facts.footprints.buffers.map((buffer) => ({ lines: buffer.sites.map((site) => site.line), draw: () => bufferCard(buffer) }));
  if (facts.shared.length) items.push({ lines: [], draw: sharedCard });
  const note = `Touched by ${facts.footprints.launch}. Later trips of a loop are paler, and a..b stops before b.`;
  return new Deck(items, (item) => item.draw(), { note, empty: "The kernel touches no memory.", pageSize: 12 });
}
