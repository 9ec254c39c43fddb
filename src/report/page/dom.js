// The data, elements and formats. Names from the model only ever become text nodes.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const report = JSON.parse(byId("report").textContent);

// All times of runs get the same decimals, so that columns line up.
const decimalsFor = (scale) => (scale < 0.01 ? 5 : scale < 0.5 ? 4 : scale < 100 ? 3 : 2);
const ms = (value) => value.toFixed(decimalsFor(report.plans[0].total_ms.p50));
const percent = (share, decimals = 1) => `${(100 * share).toFixed(decimals)}%`;
const millions = (count) => (count / 1e6).toFixed(2);
const short = (value) => String(Number(value.toPrecision(3)));
const size = (bytes) => (bytes < 1e6 ? `${short(bytes / 1e3)} kB` : `${short(bytes / 1e6)} MB`);

const LINE_COLOURS = {
  "compute": "compute",
  "layout copies": "copy",
  "quantize/dequantize": "quantize",
  "per-call overhead": "overhead",
};

const colourOf = (step) =>
  step.line === "compute" && step.bound !== "compute" ? "bytes" : LINE_COLOURS[step.line];
const swatch = (colour) => html("span", { class: `swatch ${colour}` });

function withTip(element, text) {
  const tip = byId("tip");
  element.addEventListener("pointermove", ({ clientX, clientY }) => {
    tip.textContent = text;
    tip.hidden = false;
    const fit = (at, extent, room) =>
      Math.max(at + extent + 20 < room ? at + 14 : at - extent - 14, 0);
    tip.style.left = `${fit(clientX, tip.offsetWidth, innerWidth)}px`;
    tip.style.top = `${fit(clientY, tip.offsetHeight, innerHeight)}px`;
  });
  element.addEventListener("pointerleave", () => (tip.hidden = true));
  return element;
}
