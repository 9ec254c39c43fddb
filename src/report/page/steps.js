// The table of steps, which sorts and filters.

const timeColumn = (title) => ({ title, value: (step) => step.ms[title], format: ms });

const STEP_COLUMNS = [
  { title: "#", value: (step) => step.index, rises: true },
  { title: "kernel", value: (step) => step.kernel, isText: true, hasSwatch: true },
  { title: "source nodes", value: (step) => step.nodes.join(", "), isText: true },
  { title: "n", value: (step) => step.ms.count },
  ...["min", "p10", "p50", "p90", "max", "mean"].map(timeColumn),
  { title: "share", value: (step) => step.share, format: percent },
  { title: "model", value: (step) => step.modelled_ms, format: ms },
  { title: "MMAC", value: (step) => step.macs, format: millions },
  { title: "MB", value: (step) => step.bytes, format: millions },
  { title: "of roof", value: (step) => step.of_roof, format: (share) => percent(share, 0) },
];

const stepView = { steps: [], column: STEP_COLUMNS[0], sign: 1 };

function stepCell(step, { value, format = String, isText, hasSwatch }) {
  const text = format(value(step));
  const attributes = isText ? { class: "text", title: text } : {};
  return html("td", attributes, hasSwatch ? swatch(colourOf(step)) : [], text);
}

const stepRow = (step) =>
  html("tr", { id: `step-${step.index}` }, STEP_COLUMNS.map((column) => stepCell(step, column)));

function drawStepRows() {
  const { steps, column, sign } = stepView;
  const wanted = byId("filter").value.toLowerCase();
  const order = (a, b) => (column.isText ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const rows = steps
    .filter((step) => [step.kernel, ...step.nodes].join("\n").toLowerCase().includes(wanted))
    .sort((a, b) => sign * order(column.value(a), column.value(b)))
    .map(stepRow);
  byId("steps").tBodies[0].replaceWith(html("tbody", {}, rows));
  byId("steps").querySelectorAll("th").forEach((th, i) => {
    th.ariaSort = STEP_COLUMNS[i] !== column ? null : sign > 0 ? "ascending" : "descending";
  });
}

function stepTitle(column) {
  const button = html("button", { type: "button" }, column.title);
  button.addEventListener("click", () => {
    const natural = column.isText || column.rises ? 1 : -1;
    stepView.sign = stepView.column === column ? -stepView.sign : natural;
    stepView.column = column;
    drawStepRows();
  });
  return html("th", column.isText ? { class: "text" } : {}, button);
}

function drawSteps(plan) {
  stepView.steps = plan.steps;
  const head = html("thead", {}, html("tr", {}, STEP_COLUMNS.map(stepTitle)));
  byId("steps").replaceChildren(head, html("tbody", {}));
  drawStepRows();
}

function selectStep(index) {
  byId("filter").value = "";
  drawStepRows();
  byId(`step-${index}`).classList.add("selected");
  byId(`step-${index}`).scrollIntoView({ block: "center" });
}
