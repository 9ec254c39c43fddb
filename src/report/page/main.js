// Fills the page from what `edgewise report --json` prints.

const currentPlan = () => report.plans[byId("plans").selectedIndex];
const sizesOf = (plan) => (plan.sizes > 1 ? `, the mean of ${plan.sizes} sizes` : "");
const inputsOf = (plan) => plan.inputs.map((i) => `${i.name} ${i.dtype}[${i.shape}]`).join(", ");

/** The first column is text, and the last row the total. */
function fillTable(id, titles, rows) {
  const cells = (tag, row) =>
    row.map((cell, i) => html(tag, i === 0 ? { class: "text" } : {}, cell));
  const body = rows.map((row) => html("tr", {}, cells("td", row)));
  body.at(-1).className = "total";
  byId(id).replaceChildren(html("tr", {}, cells("th", titles)), ...body);
}

function drawFigures({ total_ms: total, cost_model: costs, ...plan }) {
  const rate = total.p50 > 0 ? plan.macs / total.p50 / 1e6 : 0;
  const peak = report.machine.gmacs_per_second * report.threads;
  const figures = [
    ["Latency, p50", `${ms(total.p50)} ms`, `p90 ${ms(total.p90)}, of ${total.count} runs`],
    ["Loading", `${short(report.load_ms)} ms`, `${size(plan.weight_bytes)} of weights`],
    ["Throughput", `${short(rate)} GMAC/s`, `${percent(rate / peak, 0)} of the peak`],
    ["Arena", size(plan.arena_bytes), `peak live ${size(plan.peak_live_bytes)}`],
    ["Cost model's error", percent(costs.step_error, 0), `it expected ${ms(costs.modelled_ms)} ms`],
  ];
  const note = (text) => html("span", { class: "note" }, text);
  byId("figures").replaceChildren(
    ...figures.map(([title, value, detail]) =>
      html("div", {}, note(title), html("b", {}, value), note(detail))),
  );
}

function drawLines(plan) {
  const row = (name, steps, times, share) =>
    [name, steps, ms(times.p50), ms(times.p90), ms(times.mean), percent(share)];
  const lines = plan.lines.map(({ name, steps, ms: times, share }) => {
    const colour = LINE_COLOURS[name];
    return row([swatch(colour), name], colour === "overhead" ? "" : steps, times, share);
  });
  const total = row("total", plan.steps.length, plan.total_ms, 1);
  fillTable("lines", ["ms", "steps", "p50", "p90", "mean", "share"], [...lines, total]);
}

function drawLoading() {
  const width = (time) => (200 * time) / (report.load_ms || 1);
  const bar = (time) => html("span", { class: "bar compute", style: `width: ${width(time)}px` });
  const phases = report.load.map((phase) => [phase.name, bar(phase.ms), phase.ms.toFixed(2)]);
  fillTable("load", ["phase", "", "ms"], [...phases, ["total", "", report.load_ms.toFixed(2)]]);
}

function drawCharts() {
  drawTimeline(currentPlan());
  drawRoofline(currentPlan());
  drawMemory(currentPlan());
}

function drawPlan() {
  const plan = currentPlan();
  const threads = `${report.threads} thread${report.threads === 1 ? "" : "s"}`;
  const facts = [inputsOf(plan), report.machine.name, plan.cpu, threads];
  byId("setting").textContent = facts.join(" · ");
  drawFigures(plan);
  drawLines(plan);
  drawSteps(plan);
  drawCharts();
}

function switchTheme() {
  const { style } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark;
  style.colorScheme = isDark ? "light" : "dark";
}

const LEGEND = {
  compute: "limited by arithmetic",
  bytes: "limited by cache or memory",
  copy: "layout copy",
  quantize: "quantize/dequantize",
  overhead: "per-call overhead",
};

byId("model").textContent = report.model.split("/").at(-1);
byId("model").title = report.model;
document.title = `${byId("model").textContent} · Edgewise profile`;
for (const [colour, text] of Object.entries(LEGEND)) {
  byId("legend").append(html("span", {}, swatch(colour), text));
}
for (const plan of report.plans) {
  byId("plans").append(html("option", {}, `${inputsOf(plan)}: ${plan.runs} runs${sizesOf(plan)}`));
}
byId("plans").hidden = report.plans.length === 1 && report.plans[0].sizes === 1;
byId("plans").addEventListener("change", drawPlan);
byId("filter").addEventListener("input", drawStepRows);
byId("theme").addEventListener("click", switchTheme);
addEventListener("resize", drawCharts);
drawLoading();
drawPlan();
