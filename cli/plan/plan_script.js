// Draws the arena: time against offset.

const plan = readData({ exact: false });
const MARGIN = { left: 76, right: 14, top: 10, bottom: 38 };
const ROWS_AT_ONCE = 20;

// ---- The data ----

const buffers = plan.buffers.map(([name, lower, upper, size, offset, ...gaps], index) => (
  { name: name || `${index}`, lower, upper, size, offset, gaps }
)).sort((a, b) => a.lower - b.lower || a.offset - b.offset);

// The rectangles that a buffer takes: more than one if it has gaps.
function piecesOf(buffer) {
  const piece = (lower, upper, from, to) => (
    { buffer, lower, upper, from: buffer.offset + from, to: buffer.offset + to });
  const own = [];
  let time = buffer.lower;
  for (const [lower, upper, from, to] of buffer.gaps) {
    own.push(piece(time, lower, 0, buffer.size), piece(lower, upper, from, to));
    time = upper;
  }
  own.push(piece(time, buffer.upper, 0, buffer.size));
  return own.filter((p) => p.lower < p.upper && p.from < p.to);
}

const pieces = buffers.flatMap(piecesOf);

function liveBytes() {
  const changes = new Map();
  for (const { lower, upper, from, to } of pieces) {
    changes.set(lower, (changes.get(lower) ?? 0) + to - from);
    changes.set(upper, (changes.get(upper) ?? 0) - to + from);
  }
  let bytes = 0;
  return [...changes].sort((a, b) => a[0] - b[0])
    .map(([time, change]) => ({ time, bytes: (bytes += change) }));
}

const curve = liveBytes();
const peak = curve.reduce((a, b) => (b.bytes > a.bytes ? b : a), { time: 0, bytes: 0 });
const atPeak = pieces.filter((p) => p.lower <= peak.time && peak.time < p.upper)
  .sort((a, b) => b.to - b.from - (a.to - a.from));
const peakBuffers = new Set(atPeak.map((p) => p.buffer));
const whole = {
  x: [curve[0]?.time ?? 0, curve.at(-1)?.time ?? 1],
  y: [0, Math.max(plan.arena, 1) * 1.03],
};
let view = { ...whole };
let chosen = null;

// ---- Words ----

function writeSummary() {
  writeTitle("Arena plan of", plan.title);
  const excess = (100 * (plan.arena - plan.bound)) / Math.max(plan.bound, 1);
  const quality = plan.optimal ? "optimal" : `${+excess.toPrecision(3)}% above the bound`;
  writeFacts([
    ["Arena", bytesText(plan.arena), `${number(plan.arena)} bytes, ${quality}`],
    ["Lower bound", bytesText(plan.bound), `${number(plan.bound)} bytes`],
    ["With no reuse", bytesText(plan.noReuse), `${number(plan.noReuse)} bytes`],
    plan.capacity && ["Capacity", bytesText(plan.capacity), plan.verdict],
    ["Buffers", number(buffers.length), ""],
  ]);
  byId("peak").textContent = `Live at the peak, ${plan.clock.toLowerCase()} ${number(peak.time)}: ` +
    `${number(atPeak.length)} of ${number(buffers.length)} buffers`;
}

function writeMoreRows() {
  const rows = byId("rows");
  const shown = rows.childElementCount;
  for (const { buffer, from, to } of atPeak.slice(shown, 2 * shown + ROWS_AT_ONCE)) {
    const row = append(rows, "tr");
    const button = append(append(row, "td"), "button", buffer.name);
    button.onfocus = button.onpointerenter = () => choose(buffer);
    button.onclick = () => zoomTo(buffer);
    const share = `${((100 * (to - from)) / peak.bytes).toFixed(1)}%`;
    append(row, "td", number(to - from));
    append(row, "td", share);
    for (const value of [buffer.offset, buffer.lower, buffer.upper])
      append(row, "td", number(value));
  }
  byId("more").hidden = rows.childElementCount === atPeak.length;
  byId("more").textContent = `Show more (${number(atPeak.length - rows.childElementCount)} left)`;
}

// ---- Drawing ----

const chart = byId("chart");
const colour = (name) => getComputedStyle(chart).getPropertyValue(`--${name}`);
const plot = { width: 1, height: 1 };
const extent = ([from, to]) => to - from;
const xOf = (time) => ((time - view.x[0]) / extent(view.x)) * plot.width;
const yOf = (bytes) => (1 - (bytes - view.y[0]) / extent(view.y)) * plot.height;

// A cleared context whose origin is the plot's corner.
function begin(id) {
  const canvas = byId(id);
  canvas.width = chart.clientWidth * devicePixelRatio;
  canvas.height = chart.clientHeight * devicePixelRatio;
  plot.width = chart.clientWidth - MARGIN.left - MARGIN.right;
  plot.height = chart.clientHeight - MARGIN.top - MARGIN.bottom;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(MARGIN.left, MARGIN.top);
  pen.font = "12px Inter, system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

function clipToPlot(pen) {
  pen.beginPath();
  pen.rect(0, 0, plot.width, plot.height);
  pen.clip();
}

// The visible part of a piece, as [x, y, width, height], or null.
function boxOf({ lower, upper, from, to }) {
  const left = Math.max(xOf(lower), -2), right = Math.min(xOf(upper), plot.width + 2);
  const top = Math.max(yOf(to), -2), bottom = Math.min(yOf(from), plot.height + 2);
  return left < right && top < bottom ? [left, top, right - left, bottom - top] : null;
}

function* multiples([from, to], step) {
  const first = Math.ceil(from / step);
  for (let i = 0; i <= to / step - first; i++) yield (first + i) * step;
}

function drawAxes(pen) {
  const rule = colour("rule"), quiet = colour("quiet");
  const byteStep = Math.max(2 ** Math.ceil(Math.log2((extent(view.y) * 40) / plot.height)), 1);
  pen.textAlign = "right";
  for (const bytes of multiples(view.y, byteStep)) {
    pen.fillStyle = rule;
    pen.fillRect(0, yOf(bytes), plot.width, 1);
    pen.fillStyle = quiet;
    pen.fillText(bytesText(bytes, bytes > 64 * byteStep ? 3 : 2), -6, yOf(bytes), MARGIN.left - 8);
  }
  const least = Math.max((extent(view.x) * 90) / plot.width, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  pen.textAlign = "center";
  for (const time of multiples(view.x, decade * [1, 2, 5, 10].find((k) => k * decade >= least))) {
    pen.fillRect(xOf(time), plot.height, 1, 4);
    if (xOf(time) < plot.width - 20) pen.fillText(number(time), xOf(time), plot.height + 13);
  }
  pen.fillText(plan.clock, plot.width / 2, plot.height + 30);
}

function drawBuffers(pen) {
  const fills = [colour("buffer"), colour("other")], peakFill = colour("peak"), ink = colour("ink");
  pen.textAlign = "left";
  pieces.forEach((piece, index) => {
    const box = boxOf(piece);
    if (!box) return;
    const [x, y, width, height] = box;
    pen.fillStyle = peakBuffers.has(piece.buffer) ? peakFill : fills[index % 2];
    pen.fillRect(x, y, Math.max(width - (width > 4), 0.4), Math.max(height - (height > 4), 0.1));
    if (height > 15 && width > 20) drawName(pen, piece.buffer.name, box, ink);
  });
}

// A name that does not fit loses its start, where a model's names are most alike.
function drawName(pen, name, [x, y, width, height], ink) {
  const kept = Math.floor((name.length * (width - 20)) / pen.measureText(name).width);
  const fits = pen.measureText(name).width < width - 10;
  if (!fits && kept < 12) return;
  pen.fillStyle = ink;
  pen.fillText(fits ? name : `…${name.slice(-kept)}`, x + 5, y + height / 2, width - 10);
}

// One upright stroke for each column of pixels, however many changes fall in it.
function drawCurve(pen) {
  pen.strokeStyle = colour("ink");
  pen.lineWidth = 1.25;
  pen.beginPath();
  const columnOf = ({ time }) => Math.round(Math.min(Math.max(xOf(time), -2), plot.width + 2));
  for (let i = 0, bytes = 0; i < curve.length;) {
    const x = columnOf(curve[i]);
    let least = bytes, most = bytes;
    pen.lineTo(x, yOf(bytes));
    for (; i < curve.length && columnOf(curve[i]) === x; i++) {
      bytes = curve[i].bytes;
      least = Math.min(least, bytes);
      most = Math.max(most, bytes);
    }
    for (const level of [least, most, bytes]) pen.lineTo(x, yOf(level));
  }
  pen.stroke();
}

function drawLevel(pen, bytes, name, dashes) {
  pen.strokeStyle = colour(name);
  pen.setLineDash(dashes);
  pen.beginPath();
  pen.moveTo(0, yOf(bytes));
  pen.lineTo(plot.width, yOf(bytes));
  pen.stroke();
}

function drawChoice() {
  const pen = begin("marks");
  clipToPlot(pen);
  pen.strokeStyle = colour("ink");
  pen.lineWidth = 2.5;
  for (const box of chosen ? piecesOf(chosen).map(boxOf) : []) if (box) pen.strokeRect(...box);
}

function draw() {
  const pen = begin("picture");
  drawAxes(pen);
  clipToPlot(pen);
  drawBuffers(pen);
  drawCurve(pen);
  if (plan.block > (4 * extent(view.y)) / plot.height)
    for (const cut of multiples(view.y, plan.block)) drawLevel(pen, cut, "quiet", [2, 3]);
  pen.lineWidth = 2;
  drawLevel(pen, plan.bound, "bound", [7, 4]);
  drawChoice();
}

// ---- Moving and choosing ----

let frame = 0;

function show(x, y) {
  const within = ([from, to], limits) => {
    const size = Math.min(Math.max(to - from, 1), extent(limits));
    const start = Math.min(Math.max(from, limits[0]), limits[1] - size);
    return [start, start + size];
  };
  view = { x: within(x, whole.x), y: within(y, whole.y) };
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

// Places and distances are shares of the view.
const at = (range, share) => range[0] + share * extent(range);
const scaled = (range, share, by) => [at(range, share - share * by), at(range, share + (1 - share) * by)];
const shifted = (range, share) => [at(range, share), at(range, 1 + share)];
const zoom = (by, x = 0.5, y = 0.5) => show(scaled(view.x, x, by), scaled(view.y, y, by));
const pan = (x, y) => show(shifted(view.x, x), shifted(view.y, y));
const showAll = () => show(whole.x, whole.y);

function zoomTo({ lower, upper, offset, size }) {
  show(scaled([lower, upper], 0.5, 5), scaled([offset, offset + size], 0.5, 5));
  chart.scrollIntoView({ block: "nearest" });
}

function choose(buffer) {
  if (!buffer || buffer === chosen) return;
  chosen = buffer;
  writeDetails(buffer.name, `: ${number(buffer.size)} bytes at offset ${number(buffer.offset)}, ` +
    `live from ${number(buffer.lower)} until ${number(buffer.upper)}` +
    (buffer.gaps.length ? ", with gaps" : "") + (peakBuffers.has(buffer) ? ", at the peak" : ""));
  drawChoice();
}

// The next buffer that matches, going round in the order of time. It is brought into view.
function step(direction, matches = () => true) {
  const count = buffers.length, start = chosen ? buffers.indexOf(chosen) : -(direction > 0);
  for (let i = 1; i <= count; i++) {
    const buffer = buffers[(start + direction * i + count) % count];
    if (!matches(buffer)) continue;
    choose(buffer);
    if (!piecesOf(buffer).some(boxOf)) zoomTo(buffer);
    return true;
  }
  return false;
}

const sharesOf = (event) => [
  (event.offsetX - MARGIN.left) / plot.width, 1 - (event.offsetY - MARGIN.top) / plot.height];

chart.onpointermove = (event) => {
  if (event.buttons) return pan(-event.movementX / plot.width, event.movementY / plot.height);
  const [x, y] = sharesOf(event), time = at(view.x, x), bytes = at(view.y, y);
  choose(pieces.find((p) => p.lower <= time && time < p.upper && p.from <= bytes && bytes < p.to)
    ?.buffer);
};
chart.onclick = chart.onpointermove;

chart.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(event.deltaY > 0 ? 1.25 : 0.8, ...sharesOf(event));
}, { passive: false });

bindKeys(chart, {
  arrowleft: () => pan(-0.2, 0), arrowright: () => pan(0.2, 0),
  arrowdown: () => pan(0, -0.2), arrowup: () => pan(0, 0.2),
  "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: showAll,
  n: () => step(1), p: () => step(-1), enter: () => chosen && zoomTo(chosen),
});

byId("find").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("name").value;
  if (step(1, (buffer) => buffer.name.toLowerCase().includes(text.toLowerCase()))) return;
  chosen = null;
  byId("details").textContent = `No name contains “${text}”.`;
  drawChoice();
};

byId("reset").onclick = showAll;
byId("more").onclick = writeMoreRows;
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
new ResizeObserver(draw).observe(chart);
writeSummary();
writeMoreRows();
