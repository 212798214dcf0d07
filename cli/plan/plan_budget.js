// Draws what a budget does to a model: where its bytes are, and predicted time against budget.

const FRAME = { width: 640, height: 290, left: 62, right: 34, top: 24, bottom: 42 };

function writeBars(budget) {
  const ports = budget.peak_bytes - budget.resident_bytes - budget.arena_bytes;
  const rows = [
    budget.fitted && ["With no budget", [
      ["Weights", "resident", budget.whole_peak_bytes - budget.whole_arena_bytes],
      ["Arena", "buffer", budget.whole_arena_bytes]]],
    ["On the device", [
      ["Resident weights", "resident", budget.resident_bytes],
      ["Arena", "buffer", budget.arena_bytes], ["Padding", "rule", ports]]],
    budget.fitted && ["On the host", [
      ["Streamed, pinned", "pinned", budget.pinned_bytes],
      ["Streamed from the file", "streamed", budget.streamed_bytes - budget.pinned_bytes],
      ["Parked", "peak", budget.parked_bytes]]],
  ].filter(Boolean);
  const total = (parts) => parts.reduce((sum, [, , bytes]) => sum + bytes, 0);
  const longest = Math.max(1, ...rows.map(([, parts]) => total(parts)));
  for (const [title, parts] of rows) {
    append(byId("bars"), "h3", `${title}: ${bytesText(total(parts))}`);
    const bar = append(byId("bars"), "div", "", { className: "bar" });
    const key = append(byId("bars"), "nav");
    for (const [name, shade, bytes] of parts.filter(([, , size]) => size > total(parts) / 1e4)) {
      const part = append(bar, "div", "", { title: `${name}: ${number(bytes)} bytes` });
      part.style.cssText = `width: ${(100 * bytes) / longest}%; background: var(--${shade})`;
      append(key, "span", `${name} ${bytesText(bytes)}`).style.cssText =
        `--key: 12px solid var(--${shade})`;
    }
  }
}

function shape(tag, attributes, text = "") {
  const svg = byId("curve"), element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return svg.appendChild(element);
}

// Round numbers for a logarithmic axis: as many of the `steps` of each decade as there is room for.
function ticksOf([from, to], base, choices) {
  const within = (steps) => {
    const ticks = [];
    for (let unit = base ** Math.floor(Math.log(from) / Math.log(base)); unit <= to; unit *= base)
      ticks.push(...steps.map((step) => step * unit).filter((tick) => from <= tick && tick <= to));
    return ticks;
  };
  const ticks = choices.map(within).find((found) => found.length >= 3) ?? [from, to];
  return ticks.filter((_, i) => i % Math.ceil(ticks.length / 7) === 0);
}

function drawTimes(budget) {
  const { width, height, left, right, top, bottom } = FRAME;
  const timed = budget.predicted_seconds !== null;
  const timeOf = (point) => (timed ? 1e3 * point.predicted_seconds : point.relative_time);
  const timeText = (time) => `${number(+time.toPrecision(3))}${timed ? " ms" : "×"}`;
  const given = budget.of_arena ? budget.arena_budget_bytes : budget.memory_budget_bytes;
  const own = budget.fitted && given ? [{ ...budget, bytes: given, own: true }] : [];
  const points = [...budget.curve.filter((point) => !own.length || point.bytes !== given), ...own]
    .sort((a, b) => a.bytes - b.bytes);
  const times = points.map(timeOf);
  const across = [points[0].bytes, points.at(-1).bytes];
  const up = [Math.min(...times) / 1.03, Math.max(...times, 1.2 * Math.min(...times)) * 1.03];
  const share = (value, [from, to]) => Math.log(value / from) / Math.log(to / from);
  const x = (bytes) => left + share(bytes, across) * (width - left - right);
  const y = (time) => height - bottom - share(time, up) * (height - top - bottom);

  byId("curve").setAttribute("viewBox", `0 0 ${width} ${height}`);
  const tenths = Array.from({ length: 90 }, (_, i) => 1 + i / 10);
  for (const time of ticksOf(up, 10, [[1], [1, 2, 5], [1, 1.5, 2, 3, 4, 5, 7], tenths])) {
    shape("path", { d: `M${left},${y(time)}H${width - right}`, class: "grid" });
    shape("text", { x: left - 8, y: y(time) + 4, "text-anchor": "end" }, timeText(time));
  }
  for (const bytes of ticksOf(across, 2, [[1], [1, 1.5], [1, 1.25, 1.5, 1.75]])) {
    shape("path", { d: `M${x(bytes)},${top}V${height - bottom + 4}`, class: "grid" });
    shape("text", { x: x(bytes), y: height - bottom + 18 }, bytesText(bytes));
  }
  shape("text", { x: width / 2, y: height - 4 }, budget.of_arena ? "Arena budget" : "Budget");
  shape("polyline", { points: points.map((point) => [x(point.bytes), y(timeOf(point))]).join(" ") });

  for (const point of points) {
    const [cx, cy] = [x(point.bytes), y(timeOf(point))];
    const words = `${number(point.bytes)} bytes (${bytesText(point.bytes)}): ` +
      `${timed ? `${timeText(timeOf(point))}, ` : ""}` +
      `${point.relative_time.toFixed(2)} times as long as with no budget`;
    const dot = shape("circle", { cx, cy, r: point.own ? 6 : 4, tabindex: 0, role: "img",
      "aria-label": words, class: point.own ? "own" : "" });
    dot.onfocus = dot.onpointerenter = () => (byId("point").textContent = words);
    if (point.own) shape("text", { x: cx, y: cy - 12, class: "own" }, "This plan");
  }
}

function writeBudget(budget) {
  const exact = (bytes) => `${number(bytes)} bytes`;
  const limit = (name, bytes, taken, least) => bytes &&
    [name, bytesText(bytes), Math.min(taken, least) > bytes ? "too small" : exact(bytes)];
  const whole = budget.flops - budget.extra_flops;
  const relative = `${budget.relative_time.toFixed(2)}×`;
  writeFacts([
    limit("Budget", budget.memory_budget_bytes, budget.peak_bytes, budget.least_budget_bytes),
    limit("Arena budget", budget.arena_budget_bytes, budget.arena_bytes, budget.least_arena_bytes),
    ["Peak", bytesText(budget.peak_bytes), exact(budget.peak_bytes)],
    ["Least budget", bytesText(budget.least_budget_bytes), exact(budget.least_budget_bytes)],
    ["Least arena", bytesText(budget.least_arena_bytes), exact(budget.least_arena_bytes)],
    budget.crossing_bytes && ["Over the bus", bytesText(budget.crossing_bytes), "in each run"],
    budget.fitted && ["Extra arithmetic",
      `${(whole ? (100 * budget.extra_flops) / whole : 0).toFixed(1)}%`, "computed again"],
    budget.predicted_seconds !== null
      ? ["Predicted time", `${(1e3 * budget.predicted_seconds).toFixed(2)} ms`,
        `${relative} that with no budget`]
      : budget.fitted && ["Predicted time", relative, "that with no budget"],
  ], byId("costs"));
  writeBars(budget);
  byId("times").hidden = budget.curve.length < 2;
  if (budget.curve.length >= 2) drawTimes(budget);

  // It comes first for those who gave a budget.
  const card = byId("budget");
  if (budget.memory_budget_bytes || budget.arena_budget_bytes) byId("summary").after(card);
  card.hidden = false;
}

if (plan.budget) writeBudget(plan.budget);
