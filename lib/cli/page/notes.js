// Barriers with their reasons, the transforms' remarks, the contract and the arguments.

const sourceText = new Map(facts.source.map(([line, text]) => [line, text.trim()]));

// Copies of one barrier, as unrolling makes, share an item.
function barrierItems() {
  const items = new Map();
  const add = (line, text) => {
    const [, later, earlier] = (text.match(/\(line (\d+) after line (\d+)/) ?? []).map(Number);
    const key = `${line} ${text}`;
    if (!items.has(key)) items.set(key, { line, text, later, earlier, lines: [line, later, earlier], count: 0 });
    ++items.get(key).count;
  };
  const placed = facts.remarks.filter((remark) => remark.transform === "insert_sync");
  for (const { line, text } of placed) add(line, text);
  const explained = new Set(placed.map((remark) => remark.line));
  for (const line of facts.barrier_lines) if (!explained.has(line)) add(line, "barrier: it is the author's");
  return [...items.values()].sort((a, b) => a.line - b.line);
}

function barrierCard({ line, text, later, earlier, count }) {
  const [, kind, reason] = text.match(/^(.*?): (.*)$/s) ?? [text, "barrier", text];
  const [, laterKind, earlierKind] = reason.match(/^(\w+) after (\w+) on/) ?? [];
  const access = (at, what) => make("div.access", make("span", lineLink(at), make("span.faint", ` ${what}`)), make("code.cut", sourceText.get(at) ?? ""));
  return make("div.card.order",
    earlier ? access(earlier, `${earlierKind}${reason.includes("of an earlier trip") ? ", earlier trip" : ""}`) : null,
    make("div.fence", make("span", withLinks(`${kind}, at line ${line}${count > 1 ? `, ${count} times` : ""}`))),
    access(later || line, laterKind ?? ""), make("p", withLinks(reason)));
}

const barrierDeck = () => new Deck(barrierItems(), barrierCard, { empty: "The kernel needs no barrier." });

function noteDeck(notes, empty) {
  const card = ({ heading, text, lines }) => make("div.card.plain", make("span.faint.cut", heading), make("span", lineLinks(lines), lines.some(Boolean) ? ": " : "", withLinks(text)));
  return new Deck(notes, card, { empty, pageSize: 200 });
}

function remarkDeck() {
  return noteDeck(facts.remarks.map(({ transform, text, line }) => ({ heading: transform, text, lines: [line] })), "No transform had anything to remark.");
}

function contractDeck() {
  const contract = facts.report.idempotence;
  return noteDeck([{ heading: contract.class, text: contract.reason, lines: contract.lines }, ...contract.ranges.map((range) => ({ heading: "", ...range }))]);
}

function argumentDeck() {
  const { layout, launch, never_referenced: unused } = facts.report.arguments;
  const note = (heading, text) => ({ heading, text, lines: [] });
  return noteDeck([
    ...layout.map(({ name, type, offset }) => note(name, `${type}, read on the device at byte ${offset}`)),
    ...launch.map((name) => note(name, "needed only at launch, to derive another")),
    ...unused.map((name) => note(name, "never referenced")),
  ], "The kernel takes no arguments.");
}
