// Draws the lanes on one canvas. The work follows the pixels, not the recording's length.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("canvas");
const pen = canvas.getContext("2d");
const lanes = [...document.querySelectorAll("[data-lane]")];
const probabilityLanes = lanes.filter((lane) => lane.dataset.lane === "probability");
const view = { start: 0, length: data.seconds, chosen: null };
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const TICK_PIXELS = 80;
const INK = "#1c1f24", FAINT_INK = "#59616c", GROUND = "#f3f4f6";

const bytes = atob(data.probabilities);
const moments = bytes.length / probabilityLanes.length;
// Running sums give the mean over any stretch at once.
const sums = probabilityLanes.map((_, row) => {
  const sum = new Uint32Array(moments + 1);
  for (let n = 0; n < moments; n++) sum[n + 1] = sum[n] + bytes.charCodeAt(row * moments + n);
  return sum;
});

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const xOf = (seconds) => ((seconds - view.start) / view.length) * view.width;
const timeAt = (x) => view.start + (x / view.width) * view.length;

function spansOn(lane) {
  const { lane: kind, tier } = lane?.dataset ?? {};
  return tier ? data[kind].filter((span) => span.tier === Number(tier)) : [];
}

function meanProbability(row, from, to) {
  const first = clamp(Math.round(from / data.step), 0, moments - 1);
  const stop = clamp(Math.round(to / data.step), first + 1, moments);
  return (sums[row][stop] - sums[row][first]) / (stop - first) / 255;
}

function clock(seconds, digits = 1) {
  const rounded = Number(seconds.toFixed(digits));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  if (data.seconds < 3600) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? INK : "#fff";
}

function fill(colour, ...box) {
  pen.fillStyle = colour;
  pen.fillRect(...box);
}

function drawOverview(height) {
  const scale = view.width / data.seconds;
  const each = (height - 8) / lanes.filter((lane) => lane.dataset.lane === "found").length;
  for (const span of data.found) {
    const width = Math.max((span.end - span.start) * scale, 0.5);
    fill(data.classes[span.label].colour, span.start * scale, 4 + span.tier * each, width, each);
  }
  pen.strokeRect(view.start * scale + 1, 1, Math.max(view.length * scale - 2, 2), height - 2);
}

function drawAxis(height) {
  const least = (view.length * TICK_PIXELS) / view.width;
  const gap = TICK_SECONDS.find((each) => each >= least) ?? 3600 * Math.ceil(least / 3600);
  for (let tick = Math.ceil(view.start / gap); xOf(tick * gap) < view.width; tick++) {
    fill(FAINT_INK, xOf(tick * gap), 6, 1, height - 6);
    pen.fillText(clock(tick * gap, gap < 1 ? 1 : 0), xOf(tick * gap) + 4, height / 2 + 2);
  }
}

function drawRibbon(spans, height) {
  for (const span of spans) {
    const left = Math.max(xOf(span.start), -2), right = Math.min(xOf(span.end), view.width + 2);
    if (right < left) continue;
    const { name, colour } = data.classes[span.label];
    const width = right - left;
    fill(colour, left, 0, width > 4 ? width - 1 : Math.max(width, 0.5), height);
    if (span.doubt && width > 4) fill(INK, left, 0, Math.min(width - 1, 7), 7);
    if (width > 20 && pen.measureText(name).width < width - 8) {
      pen.fillStyle = inkOn(colour);
      pen.fillText(name, left + 4, height / 2 + 1);
    }
  }
  if (spans.includes(view.chosen)) {
    const left = xOf(view.chosen.start);
    pen.strokeRect(left, 1, xOf(view.chosen.end) - left, height - 2);
  }
}

function drawProbability(row, height) {
  pen.beginPath();
  pen.moveTo(0, height);
  for (let x = 0; x <= view.width; x++) {
    pen.lineTo(x, height * (1 - meanProbability(row, timeAt(x), timeAt(x + 1))));
  }
  pen.lineTo(view.width, height);
  pen.fillStyle = data.classes[row].colour;
  pen.fill();
}

function shade(stretches, colour, height) {
  for (const [start, end] of stretches) fill(colour, xOf(start), 0, xOf(end) - xOf(start), height);
}

function draw() {
  const box = canvas.getBoundingClientRect();
  const places = lanes.map((lane) => lane.getBoundingClientRect());
  view.width = box.width;
  canvas.width = box.width * devicePixelRatio;
  canvas.height = box.height * devicePixelRatio;
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineWidth: 2 });
  lanes.forEach((lane, number) => {
    const { top, height } = places[number], kind = lane.dataset.lane;
    const scale = devicePixelRatio;
    pen.setTransform(scale, 0, 0, scale, 0, (top - box.top) * scale);
    if (kind === "axis") return drawAxis(height);
    fill(GROUND, 0, 0, view.width, height);
    if (kind === "overview") return drawOverview(height);
    if (kind === "probability") drawProbability(probabilityLanes.indexOf(lane), height);
    else drawRibbon(spansOn(lane), height);
    if (kind === "annotated") return;
    shade(data.unfamiliar, "#c4c8cec0", height);
    shade(data.gaps, "#c92a2a70", height);
  });
}
