// The three panes: source, graphs and assembly.

// The groups of each pattern are a comment, a word that stands out, and a number.
const syntax = {
  kernel: /(#.*)|\b(kernel|let|var|view|shared|private|if|else|for|in|step|while|do|loop|when|break|continue|return|independent|barrier|fence|grid|derive|assume|assert)\b|\b(\d[\w]*(?:\.\d+)?)/g,
  ptx: /(\/\/.*)|^(\s*(?:@\S+ )?[a-z][\w.:]*)|(?<![\w%$.])(\d\w*)/g,
  amdgpu: /(;.*)|^([a-z]\w*)|(?<![\w[:])(\d\w*)/g,
};

function coloured(text, pattern) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    parts.push(text.slice(end, match.index), make(match[1] ? "span.comment" : match[2] ? "span.word" : "span.literal", match[0]));
    end = match.index + match[0].length;
  }
  return make("span.text", parts, text.slice(end));
}

const lineNumber = (line) => make("span.number", line ? `${line}` : "");
const isBarrierInstruction = (text) => /^(@\S+ )?(s_barrier|bar\.|barrier\.)/.test(text);

function showSource() {
  const barriers = new Set(facts.barrier_lines);
  const list = new List(facts.source, ([line, text, origin]) => {
    const flag = make("span.flag", barriers.has(line) ? "■" : "");
    if (barriers.has(line)) flag.title = "This line has a barrier";
    return make("div.row", lineNumber(line), flag, coloured(text, facts.is_imported ? syntax.ptx : syntax.kernel),
      origin ? make("span.comment", `  ← ${origin}`) : null);
  });
  slotIn(byId("source"), [() => list])(0);
  list.scrollTo(facts.source.findIndex(([line]) => line === facts.written.control[0][0]));
}

// A rail is a block's sequence edges, a knot on it a node, and a step to the right a body edge.
function controlList(graph) {
  const header = new Set(graph.control.slice(0, graph.control.findIndex(([, text]) => text.endsWith("{")) + 1));
  return new List(graph.control, (item) => {
    const [line, text, kind] = item;
    const depth = header.has(item) ? 0 : text.search(/\S/) / 2;
    const rails = Array.from({ length: Math.max(depth - 1, 0) }, () => make("span.rail"));
    const knot = make(`span.knot${depth ? ".rail" : ""}${kind ? ".node" : ""}${kind && text.endsWith("{") ? ".opens" : ""}`);
    const row = make(kind === "barrier" ? "div.row.barrier" : "div.row", lineNumber(line), rails, knot,
      kind === "barrier" ? make("span.text", text.trim()) : coloured(depth ? text.trim() : text, syntax.kernel));
    row.title = kind ? `${kind} node` : "";
    return row;
  });
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Draws layers of boxes from the top down, with each box joined to all those of the next layer.
function drawLayers(layers) {
  const [letter, pitch, height, gap, longest] = [6.7, 27, 18, 6, 52];
  const shortened = (text) => (text.length > longest ? `${text.slice(0, longest - 1)}…` : text);
  const widthOf = (text) => Math.max(shortened(text).length * letter + 12, 26);
  const spanOf = ({ texts }) => texts.reduce((sum, text) => sum + widthOf(text) + gap, 0);
  const width = greatest(layers, spanOf);
  const picture = svg("svg", { class: "chain", width, height: layers.length * pitch - 6 });
  let above = [];
  layers.forEach((layer, depth) => {
    const y = depth * pitch + 2;
    let left = (width - spanOf(layer) + gap) / 2;
    above = layer.texts.map((text) => {
      const x = left + widthOf(text) / 2;
      for (const from of above) picture.prepend(svg("line", { x1: from, y1: y - pitch + height, x2: x, y2: y }));
      picture.append(svg("g", { class: layer.kind }, svg("title", {}, text),
        svg("rect", { x: left, y, width: widthOf(text), height, rx: layer.kind === "map" ? 2 : 9 }),
        svg("text", { x, y: y + height / 2 }, shortened(text))));
      left += widthOf(text) + gap;
      return x;
    });
  });
  return picture;
}

function coordinateDeck({ views }) {
  const mapText = ({ map, numbers }) => `${map}${map === "slice" ? " at" : ""} ${numbers.join(", ")}`.trim();
  return new Deck(views.filter((view) => view.lines.length), (view) => {
    const layers = [];
    for (let at = view; at; at = views[at.parent]) {
      if (at.axes.length) layers.push({ kind: "dimension", texts: at.axes });
      layers.push({ kind: "map", texts: [mapText(at)] });
    }
    layers.push({ kind: "memory", texts: [`${view.space} ${view.buffer}`] });
    return make("div.card", make("h3", `${view.name || view.buffer}: ${view.element} `, make("span.faint", lineLinks(view.lines))), drawLayers(layers));
  }, { note: "From a view's dimensions, by index maps, to memory.", empty: "The kernel touches no memory." });
}

function showGraphs() {
  const section = byId("graph");
  const show = slotIn(section, [facts.written, facts.lowered].flatMap((graph) => [() => controlList(graph), () => coordinateDeck(graph)]));
  let [kind, stage] = [0, 0];
  const kinds = tabs(["Control", "Coordinates"], (chosen) => show(2 * stage + (kind = chosen)));
  const stages = tabs([facts.is_imported ? "imported" : "written", "lowered"], (chosen) => show(2 * (stage = chosen) + kind));
  section.querySelector(".bar").append(kinds.element, stages.element);
  kinds.pick(0);
  stages.pick(0);
}

// The registers in use from the first instruction to the last. It is also a map of the list.
function drawPressure(canvas, list, peak) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pen = prepare(canvas, width, height);
  const scale = width / list.rows.length;
  const band = (first, end, top, tall) => pen.fillRect(first * scale, top, Math.max((end - first) * scale, 1.5), tall);
  const plot = (column) => {
    pen.beginPath();
    pen.moveTo(0, height);
    for (let x = 0; x < width; ++x) {
      const rows = list.rows.slice(Math.floor(x / scale), Math.max(Math.floor((x + 1) / scale), Math.floor(x / scale) + 1));
      pen.lineTo(x, height - (greatest(rows, (row) => row[column]) / peak) * (height - 10));
    }
    pen.lineTo(width, height);
  };
  pen.fillStyle = colour("mark");
  for (const run of list.runs) band(...run, 0, height);
  plot(2);
  pen.fillStyle = `${colour("vectors")}40`;
  pen.strokeStyle = colour("vectors");
  pen.fill();
  pen.stroke();
  plot(3);
  pen.strokeStyle = colour("scalars");
  if (!facts.is_ptx) pen.stroke();
  pen.fillStyle = colour("barrier");
  for (const index of list.barriers) band(index, index, 0, 8);
  pen.fillStyle = colour("text");
  band(...list.window(), height - 3, 3);
}

function showAssembly() {
  const rows = facts.assembly.map(([line, text, ...counts]) => [line, text.trim().replace(/\s*\t/g, " "), ...counts]);
  const [vectors, scalars] = [2, 3].map((column) => greatest(rows, (row) => row[column]));
  const list = new List(rows, ([line, text, used, usedScalars]) => {
    const gauge = make("span.gauge", `${used}`);
    const share = `${(100 * used) / Math.max(vectors, 1)}%`;
    gauge.style.background = `linear-gradient(to right, color-mix(in srgb, var(--vectors) 25%, transparent) ${share}, transparent ${share})`;
    gauge.title = facts.is_ptx ? `${used} values alive` : `${used} vector and ${usedScalars} scalar registers in use`;
    return isBarrierInstruction(text)
      ? make("div.row.barrier", lineNumber(line), gauge, make("span.text", text))
      : make("div.row", lineNumber(line), gauge, coloured(text, facts.is_ptx ? syntax.ptx : syntax.amdgpu));
  });
  list.barriers = rows.flatMap(([, text], i) => (isBarrierInstruction(text) ? [i] : []));
  const canvas = Object.assign(make("canvas"), { id: "pressure", title: "Registers in use along the code, with the barriers. Click to go there." });
  canvas.onclick = (event) => {
    const index = Math.min(Math.floor((event.offsetX / canvas.clientWidth) * rows.length), rows.length - 1);
    list.scrollTo(index);
    selection.set(rows[index][0], "", list);
  };
  list.onDraw = () => drawPressure(canvas, list, Math.max(vectors, scalars, 1));
  byId("pressure-key").append("peak ", make("span.vectors", `${vectors} ${facts.is_ptx ? "values alive" : "vector"}`),
    ...(facts.is_ptx ? [] : [", ", make("span.scalars", `${scalars} scalar`), " registers"]));
  byId("assembly").append(canvas);
  slotIn(byId("assembly"), [() => list])(0);
}
