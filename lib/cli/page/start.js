// Puts the page together.

function showHeader() {
  const { kernel, target, resources } = facts.report;
  const { waves, most_waves: mostWaves, limited_by: limit } = facts.occupancy;
  document.title = byId("title").title = `${kernel} for ${target}`;
  byId("title").append(kernel, make("span.faint", ` for ${target}`));
  byId("file").textContent = byId("file").title = facts.file;
  const figure = (number, what) => make("span", make("b", number.toLocaleString("en")), ` ${what}`);
  byId("figures").append(
    figure(facts.threads, "threads"),
    figure(resources.vector_registers, facts.is_ptx ? "registers before ptxas" : "vector registers"),
    resources.spilled_bytes ? figure(resources.spilled_bytes, "bytes spilled") : "",
    figure(resources.shared_bytes, "bytes shared"),
    figure(facts.barrier_lines.length, facts.barrier_lines.length === 1 ? "barrier" : "barriers"),
    figure(`${waves} of ${mostWaves}`, `waves, limited by ${limit}`));
  byId("find").oninput = (event) => selection.set(0, event.target.value);
}

function showDetails() {
  const decks = { Accesses: memoryDeck, Layouts: layoutDeck, Barriers: barrierDeck, Remarks: remarkDeck, Contract: contractDeck, Arguments: argumentDeck };
  const choice = tabs(Object.keys(decks), slotIn(byId("details"), Object.values(decks)));
  byId("details").querySelector(".bar").append(choice.element);
  choice.pick(0);
  byId("splitter").onpointerdown = (event) => event.target.setPointerCapture(event.pointerId);
  byId("splitter").onpointermove = (event) => {
    if (event.buttons) byId("details").style.height = `${Math.min(Math.max(100 - (100 * event.clientY) / innerHeight, 4), 80)}%`;
  };
}

showHeader();
showSource();
showGraphs();
showAssembly();
showDetails();
// Canvases do not follow the style sheet by themselves.
matchMedia("(prefers-color-scheme: dark)").onchange = () => selection.set(selection.line, selection.text);
