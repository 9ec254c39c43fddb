// The timeline, the roofline plot and the memory map.

function linearAxis(title, most, leastStep = 0) {
  const end = most > 0 ? most : 1;
  const power = 10 ** Math.floor(Math.log10(end / 6));
  const step = Math.max([1, 2, 5, 10].find((n) => n * power >= end / 6) * power, leastStep);
  const ticks = Array.from({ length: Math.floor(end / step) + 1 }, (_, i) => i * step);
  return { title, ticks, place: (value) => value / end };
}

function logAxis(title, values) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.2));
  const high = Math.log10(2 * Math.max(...values));
  const ticks = Array.from({ length: Math.floor(high) - low + 1 }, (_, i) => 10 ** (low + i));
  return { title, ticks, place: (value) => (Math.log10(value) - low) / (high - low) };
}

/** Draws a grid with its axes into the element `id`, and returns ways to draw on it. */
function chart(id, height, across, up) {
  byId(id).replaceChildren();
  const width = byId(id).clientWidth;
  const [left, right, top, bottom] = [52, width - 10, 10, height - 38];
  const x = (value) => left + across.place(value) * (right - left);
  const y = (value) => bottom - up.place(value) * (bottom - top);
  const root = svg("svg", { width, height, role: "img", "aria-label": id });
  const add = (...parts) => root.appendChild(svg(...parts));
  const label = (at, anchor, text) => add("text", { ...at, "text-anchor": anchor }, text);
  for (const tick of across.ticks) {
    add("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom });
    label({ x: x(tick), y: bottom + 15 }, "middle", short(tick));
  }
  for (const tick of up.ticks) {
    add("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) });
    label({ x: left - 6, y: y(tick) + 4 }, "end", short(tick));
  }
  label({ x: (left + right) / 2, y: height - 6 }, "middle", across.title);
  label({ transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, "middle", up.title);
  byId(id).append(root);

  const box = (classes, [x0, x1], [y0, y1]) =>
    add("rect", {
      class: `shape ${classes}`,
      x: x(x0),
      y: y(y1),
      width: Math.max(x(x1) - x(x0), 1),
      height: Math.max(y(y0) - y(y1), 1),
    });
  return { x, y, add, label, box };
}

function standsFor(element, step, heading = "") {
  element.addEventListener("click", () => selectStep(step.index));
  const lines = [
    `${heading}step ${step.index}: ${step.kernel} [${step.shape}]`,
    `p50 ${ms(step.ms.p50)} ms, ${percent(step.share)} of a run`,
    `${percent(step.of_roof, 0)} of the ${step.bound} roof`,
    ...step.nodes.slice(0, 6),
  ];
  withTip(element, lines.join("\n"));
}

function drawTimeline(plan) {
  const top = Math.min(Math.max(100, ...plan.steps.map((step) => 100 * step.of_roof)), 400);
  const total = plan.total_ms.mean;
  const { box } = chart("timeline", 210, linearAxis("ms", total), linearAxis("% of roof", top));
  let now = 0;
  for (const step of plan.steps) {
    const during = [now, (now += step.ms.mean)];
    standsFor(box(`backdrop ${colourOf(step)}`, during, [0, top]), step);
    standsFor(box(colourOf(step), during, [0, Math.min(100 * step.of_roof, top)]), step);
  }
  withTip(box("overhead", [now, total], [0, top]), `per-call overhead: ${ms(total - now)} ms`);
}

function drawRoofline(plan) {
  const { machine, threads } = report;
  const peak = machine.gmacs_per_second * threads;
  const slopes = [
    { name: "cache", rate: machine.cache_gb_per_second * threads, style: "roof" },
    { name: "memory", rate: machine.memory_gb_per_second * threads, style: "roof dashed" },
  ];
  const points = plan.steps
    .filter((step) => step.macs > 0 && step.bytes > 0 && step.ms.p50 > 0)
    .map((step) => ({
      step,
      intensity: step.macs / step.bytes,
      rate: step.macs / step.ms.p50 / 1e6,
    }))
    .sort((a, b) => b.step.share - a.step.share);
  const knees = slopes.map(({ rate }) => peak / rate);
  const intensities = [...knees.flatMap((k) => [k / 2, 4 * k]), ...points.map((p) => p.intensity)];
  const across = logAxis("MACs per byte", intensities);
  const up = logAxis("GMAC/s", [peak / 4, peak, ...points.map((p) => p.rate)]);
  const { x, y, add, label } = chart("roofline", 320, across, up);

  const end = 2 * Math.max(...intensities);
  for (const { name, rate, style } of slopes) {
    const start = Math.max(across.ticks[0], up.ticks[0] / rate);
    const [x0, y0, x1, y1] = [x(start), y(start * rate), x(peak / rate), y(peak)];
    add("polyline", { class: style, points: [x0, y0, x1, y1, x(end), y1] });
    const degrees = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
    const transform = `translate(${x0} ${y0}) rotate(${degrees}) translate(14 -6)`;
    label({ transform }, "start", `${name} ${short(rate)} GB/s`);
  }
  label({ x: x(end), y: y(peak) - 6 }, "end", `${short(peak)} GMAC/s`);
  for (const { step, intensity, rate } of points) {
    const circle = { cx: x(intensity), cy: y(rate), r: Math.max(26 * Math.sqrt(step.share), 2.5) };
    standsFor(add("circle", { class: `shape ${colourOf(step)}`, ...circle }), step);
  }
}

function drawMemory(plan) {
  if (plan.buffers.length === 0) {
    return byId("memory").replaceChildren("No step of this plan writes to the arena.");
  }
  const [unit, scale] = plan.arena_bytes < 1e6 ? ["kB", 1e3] : ["MB", 1e6];
  const across = linearAxis("step", plan.steps.length, 1);
  const { box } = chart("memory", 320, across, linearAxis(unit, plan.arena_bytes / scale));
  for (const { offset, bytes, first_step: first, last_step: last } of plan.buffers) {
    const writer = plan.steps[first];
    const place = [offset / scale, (offset + bytes) / scale];
    const shape = box(colourOf(writer), [first, last + 1], place);
    standsFor(shape, writer, `${size(bytes)}, in use until step ${last}\nwritten by `);
  }
}
