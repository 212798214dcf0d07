// Draws each step's grid beside its storage. Every offset is looked up in the report, where the
// library put it; none is worked out here.

const report = readData({ exact: true });
const { steps } = report;
const list = (values) => `[${values.join(", ")}]`;
const ascending = (a, b) => (a > b) - (a < b);

// ---- The data ----

for (const step of steps) {
  step.cells = step.element_offsets.map((offset, index) => ({
    offset, byte: step.byte_offsets[index], origin: step.origins?.[index] }));
  step.whole = step.cells.length === step.elements;
}

// An element keeps its hue through every step. Where origins are not known, its offset stands in.
const identity = (cell) => (cell.origin === undefined ? cell.offset : cell.origin);
const identities = [...new Set(steps.flatMap((step) => step.cells.map(identity)))].sort(ascending);
const hues = new Map(identities.map((id, rank) => [id, 265 - (250 * rank) / identities.length]));

// ---- Choosing ----

// A choice is some cells, with the button that stands for them and the words for them.
let shown, pinned, strips;

function light(choice) {
  for (const element of document.querySelectorAll(".lit")) element.classList.remove("lit");
  byId("pair").classList.toggle("choosing", Boolean(choice));
  const cells = choice?.cells ?? [];
  for (const button of [choice?.button, ...cells.map((cell) => cell.button)])
    button?.classList.add("lit");
  for (const strip of strips) strip.light(cells, choice?.button);
  if (choice) writeDetails(choice.name, choice.words());
  else writeDetails("", "Choose a row, a column or a cell to see its place in memory.");
}

function offer(element, choice) {
  element.onpointerenter = () => light(choice);
  element.onpointerleave = () => light(pinned);
  element.onclick = element.onfocus = () => light((pinned = choice));
}

function cellWords(cell, coordinate) {
  const terms = coordinate.map((position, axis) => ` + ${position} × ${shown.strides[axis]}`);
  const sum = terms.length ? ` = ${shown.offset}${terms.join("")}` : "";
  const source = cell.origin === null ? ". It is padding" : "";
  return `: element ${cell.offset}${sum}, at byte ${cell.byte}${source}`;
}

function groupWords(cells, stride) {
  const some = (key) => {
    const all = cells.map((cell) => cell[key]);
    const few = all.length <= (shown.whole ? 8 : 3);
    return (few ? all : [...all.slice(0, 3), "…", all.at(-1)]).join(", ");
  };
  return `: elements ${some("offset")}${stride === undefined ? "" : ` (stride ${stride})`}, ` +
    `at bytes ${some("byte")}`;
}

function paint(element, cell) {
  element.classList.add("element");
  element.classList.toggle("padding", cell.origin === null);
  element.style.setProperty("--hue", hues.get(identity(cell)));
  element.textContent = identity(cell) ?? "·";
  return element;
}

// ---- The grid ----

let stops, place; // Rows of buttons that the arrows move among, and where they are.

function moveBy(rows, columns) {
  const [row, column] = [place[0] + rows, place[1] + columns];
  stops[row]?.[column]?.focus();
}

function addStop(parent, tag, text, choice) {
  const button = append(append(parent, tag), "button", text, { tabIndex: -1 });
  const own = [stops.length - 1, stops.at(-1).push(button) - 1];
  button.setAttribute("aria-label", choice.name);
  button.addEventListener("focus", () => {
    stops[place[0]][place[1]].tabIndex = -1;
    button.tabIndex = 0;
    place = own;
  });
  offer(button, { ...choice, button });
  return button;
}

const followsGap = (positions, i) => i > 0 && BigInt(positions[i]) - BigInt(positions[i - 1]) > 1;

// `outer` is the plane's place on the axes before the last two.
function drawPlane(outer, cells) {
  const rank = shown.shape.length;
  const down = shown.positions.at(-2) ?? [":"], across = shown.positions.at(-1) ?? [":"];
  const coordinate = (row, column) => [...outer, row, column].slice(Math.max(2 - rank, 0));
  const group = (name, members, stride) => (
    { name, cells: members, words: () => groupWords(members, stride) });
  const table = append(byId("planes"), "table", "", { role: "grid" });
  if (outer.length) append(table, "caption", list(coordinate(":", ":")));
  const addRow = () => stops.push([]) && append(table, "tr");

  const heads = addRow();
  addStop(heads, "th", "all", group(`All of ${list(coordinate(":", ":"))}`, cells));
  across.forEach((column, x) => {
    if (followsGap(across, x)) append(heads, "th");
    const members = down.map((_, y) => cells[y * across.length + x]);
    addStop(heads, "th", column,
      group(`Column ${list(coordinate(":", column))}`, members, shown.strides.at(-2)));
  });
  down.forEach((row, y) => {
    if (followsGap(down, y)) append(append(table, "tr"), "th", "⋮");
    const line = addRow(), members = cells.slice(y * across.length, (y + 1) * across.length);
    addStop(line, "th", row,
      group(`Row ${list(coordinate(row, ":"))}`, members, shown.strides.at(-1)));
    members.forEach((cell, x) => {
      if (followsGap(across, x)) append(line, "td", "…");
      const at = coordinate(row, across[x]);
      cell.choice = { name: `Cell ${list(at)}`, cells: [cell], words: () => cellWords(cell, at) };
      cell.button = paint(addStop(line, "td", "", cell.choice), cell);
    });
  });
}

function drawGrid(cellWidth) {
  byId("planes").replaceChildren();
  byId("listed").textContent = shown.whole ? (shown.elements ? "" : "is empty")
    : `${number(shown.cells.length)} of ${number(shown.elements)} elements`;
  stops = [];
  if (!shown.cells.length) return;
  const outers = shown.positions.slice(0, -2).reduce(
    (places, positions) => places.flatMap((outer) => positions.map((i) => [...outer, i])), [[]]);
  const size = shown.cells.length / outers.length;
  outers.forEach((outer, i) => drawPlane(outer, shown.cells.slice(i * size, (i + 1) * size)));

  const planeWidth = (shown.positions.at(-1)?.length ?? 1) * (cellWidth + 3) + 70;
  const across = Math.min(Math.floor(document.body.clientWidth / 2 / planeWidth), outers.length);
  byId("planes").style.setProperty("--across", Math.max(across, 1));
  place = [1, 1];
  stops[1][1].tabIndex = 0;
}

// ---- The strips ----

function groupBy(cells, key) {
  const groups = new Map();
  for (const cell of cells) {
    if (!groups.has(cell[key])) groups.set(cell[key], []);
    groups.get(cell[key]).push(cell);
  }
  return groups;
}

// The storage that `step` lies in. A chosen cell lights the slots that share its `key`.
function drawStrip(heading, step, key) {
  const maker = steps.find(({ storage }) => storage === step.storage);
  const known = groupBy([...step.cells, ...(maker.whole ? maker.cells : [])], "offset");
  const used = groupBy(step.cells, "offset"), readers = groupBy(shown.cells, key);
  append(append(byId("memory"), "h2", heading), "small",
    `storage ${step.storage}, ${bytesText(step.storage_bytes)}`);
  const scale = append(byId("memory"), "div", "", { className: "scale", hidden: maker.whole });
  const strip = append(byId("memory"), "div", "", { className: "strip" });
  const skip = (from, to) => BigInt(to) > from &&
    append(strip, "span", `… ${number(BigInt(to) - from)} …`, { className: "skip" });

  let next = 0n;
  const slots = [...known.keys()].sort(ascending).map((offset) => {
    skip(next, offset);
    next = BigInt(offset) + 1n;
    const [cell] = known.get(offset), slot = append(strip, "div", "", { className: "slot" });
    const element = paint(append(slot, "span"), cell);
    slot.append(offset);
    element.classList.toggle("unused", !used.has(offset));
    const cells = (used.has(offset) && readers.get(cell[key])) || [];
    offer(element, { name: `Element ${offset}`, cells, button: element, words: () => (
      `, at byte ${cell.byte}: ` +
      (cells.slice(0, 8).map((c) => c.choice.name).join(", ") || "not used by this step")) });
    return { cell, element, used: used.has(offset) };
  });
  skip(next, maker.elements);

  return { light(cells, pointed) {
    const wanted = groupBy(cells, key);
    const lit = slots.filter((slot) => slot.used && wanted.has(slot.cell[key]));
    scale.replaceChildren();
    for (const { cell, element } of lit) {
      element.classList.add("lit");
      append(scale, "i").style.left = `${(99.7 * Number(cell.offset)) / Number(maker.elements)}%`;
    }
    if (lit.length && !strip.contains(pointed))
      strip.scrollTop = lit[0].element.offsetTop - strip.offsetTop;
  } };
}

// ---- Steps ----

function kernelFact(place, tally) {
  const launches = tally.reduce((sum, kernel) => sum + kernel.launches, 0);
  return launches && [`Kernel on ${place}`, tally.map(({ name }) => name).join(", "),
    launches > 1 ? `${number(launches)} launches` : ""];
}

function writeStep() {
  const { kind, kernels } = shown;
  byId("reason").replaceChildren();
  const name = kind === "new" ? "A new tensor" : `A ${kind}`;
  append(byId("reason"), "strong", name, { className: kind });
  byId("reason").append(`, as ${shown.reason}.`);
  writeFacts([
    ["Shape", list(shown.shape), shown.dtype],
    ["Strides", list(shown.strides), shown.contiguous ? "contiguous" : "not contiguous"],
    ["Offset", `${shown.offset}`, shown.cells.length ? `byte ${shown.byte_offsets[0]}` : ""],
    !kernels && ["Kernel", "none", "no device could allocate this much"],
    kernels?.cpu.length === 0 && kind !== "new" && ["Kernel", "none", "nothing moves"],
    kernels && kernelFact(report.device ?? "Vulkan", kernels.vulkan),
    kernels && kernelFact("the CPU", kernels.cpu),
  ]);
  byId("legend").textContent = (shown.origins
    ? "Each element shows its row-major number in the first tensor"
    : "The tensor is too large to follow, so each element shows its offset") +
    "; the small numbers in memory are offsets, in elements.";
}

function show(index) {
  shown = steps[index];
  [...byId("steps").children].forEach((tab, i) => {
    tab.setAttribute("aria-selected", i === index);
    tab.tabIndex = i === index ? 0 : -1;
  });
  writeStep();

  const before = steps[index - 1], copied = shown.kind === "copy" && shown.origins;
  const digits = [...shown.cells, ...(copied ? before.cells : [])].reduce(
    (most, cell) => Math.max(most, `${cell.offset}`.length, `${cell.origin ?? ""}`.length), 0);
  const cellWidth = Math.max(30, 8.5 * digits + 8);
  byId("pair").style.setProperty("--width", `${cellWidth}px`);
  drawGrid(cellWidth);
  byId("memory").replaceChildren();
  strips = [drawStrip("Memory", shown, "offset")];
  if (copied) strips.push(drawStrip("Copied from", before, "origin"));
  light((pinned = null));
}

function turnTo(index) {
  byId("steps").children[index]?.focus();
}

writeTitle("Views and copies of", `${steps[0].step} ${steps[0].dtype}`);
steps.forEach((step, index) => {
  const tab = append(byId("steps"), "button", step.step, { role: "tab" });
  append(tab, "small", step.kind, { className: step.kind });
  tab.onclick = tab.onfocus = () => step === shown || show(index);
});
bindKeys(byId("steps"), {
  arrowleft: () => turnTo(steps.indexOf(shown) - 1),
  arrowright: () => turnTo(steps.indexOf(shown) + 1),
  home: () => turnTo(0), end: () => turnTo(steps.length - 1),
});
bindKeys(byId("planes"), {
  arrowleft: () => moveBy(0, -1), arrowright: () => moveBy(0, 1),
  arrowup: () => moveBy(-1, 0), arrowdown: () => moveBy(1, 0),
  home: () => moveBy(0, -place[1]), escape: () => light((pinned = null)),
});
show(steps.length - 1);
