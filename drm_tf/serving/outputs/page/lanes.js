// Draws a recording's lanes on one canvas. The work follows the pixels, not the recording's length.

const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const TICK_PIXELS = 80;

class Lanes {
  view = { start: 0, length: 1, width: 1 };
  // The span that is outlined, and a stretch of one tier that is shaded.
  chosen = null;
  stretch = null;

  constructor(root) {
    this.titles = element("div");
    this.canvas = element("canvas", { id: "canvas" });
    this.playhead = element("div", { className: "playhead" });
    this.pen = this.canvas.getContext("2d");
    const stage = element("div", { className: "stage" }, this.canvas, this.playhead);
    root.append(element("div", { className: "lanes" }, this.titles, stage));
  }

  // `data` is what `ribbons.py` makes, and `own` is what the person's lane is called.
  setData(data, own) {
    this.data = data;
    const bytes = atob(data.probabilities), moments = bytes.length / data.rows.length;
    const lane = (kind, title, more = {}) => {
      const node = element("p", {}, named(title), element("span"));
      node.dataset.lane = kind;
      return { kind, node, spans: [], ...more };
    };
    const ribbon = (kind, title, tier) => lane(kind, data.tiers.length > 1 ? `${title}: ${data.tiers[tier]}` : title, {
      tier, spans: data[kind].filter((span) => span.tier === tier),
    });
    this.lanes = [
      lane("overview", "Whole"),
      lane("axis", ""),
      ...data.tiers.flatMap((_, tier) => [...(data.coded ? [ribbon("annotated", own, tier)] : []), ribbon("found", "Model", tier)]),
      ...data.rows.map((label, row) => {
        // Running sums give the mean over any stretch at once.
        const sums = new Uint32Array(moments + 1);
        for (let n = 0; n < moments; n++) sums[n + 1] = sums[n] + bytes.charCodeAt(row * moments + n);
        return lane("probability", data.classes[label].name, { sums, colour: data.classes[label].colour });
      }),
    ];
    this.titles.replaceChildren(...this.lanes.map((each) => each.node));
  }

  xOf = (seconds) => ((seconds - this.view.start) / this.view.length) * this.view.width;
  timeAt = (x) => this.view.start + (x / this.view.width) * this.view.length;
  clock = (seconds, digits = 1) => clock(seconds, digits, this.data.seconds >= 3600);
  laneAt = (event) => this.lanes.find((each) => event.clientY <= each.node.getBoundingClientRect().bottom + 1);

  showTime(now) {
    this.playhead.style.left = `${this.xOf(now)}px`;
    // A span starts halfway between two moments, and should show its own.
    const time = now + this.data.step / 10;
    for (const lane of this.lanes) {
      if (lane.kind === "axis") lane.node.lastChild.textContent = this.clock(now);
      if (lane.sums) lane.node.lastChild.textContent = percent(this.meanProbability(lane, time, time));
    }
  }

  meanProbability({ sums }, from, to) {
    const first = clamp(Math.round(from / this.data.step), 0, sums.length - 2);
    const stop = clamp(Math.round(to / this.data.step), first + 1, sums.length - 1);
    return (sums[stop] - sums[first]) / (stop - first) / 255;
  }

  draw() {
    const { canvas, pen } = this, box = canvas.getBoundingClientRect(), scale = devicePixelRatio;
    const places = this.lanes.map((lane) => lane.node.getBoundingClientRect()), style = getComputedStyle(canvas);
    this.theme = (name) => style.getPropertyValue(`--${name}`).trim();
    this.view.width = box.width || 1;
    Object.assign(canvas, { width: box.width * scale, height: box.height * scale });
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineWidth: 2, strokeStyle: this.theme("ink") });
    this.lanes.forEach((lane, number) => {
      const { top, height } = places[number];
      pen.setTransform(scale, 0, 0, scale, 0, (top - box.top) * scale);
      if (lane.kind === "axis") return this.drawAxis(height);
      this.fill(this.theme("ground"), 0, 0, this.view.width, height);
      if (lane.kind === "overview") return this.drawOverview(height);
      if (lane.kind === "annotated") this.shade(this.data.coded[lane.tier], this.theme("idle"), height);
      if (lane.sums) this.drawProbability(lane, height);
      else this.drawRibbon(lane, height);
      if (lane.kind === "annotated") return;
      this.shade(this.data.unfamiliar, "#8d949ea0", height);
      this.shade(this.data.gaps, "#c92a2a70", height);
    });
  }

  fill(colour, ...box) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(...box);
  }

  shade(stretches, colour, height) {
    for (const [start, end] of stretches) this.fill(colour, this.xOf(start), 0, this.xOf(end) - this.xOf(start), height);
  }

  drawOverview(height) {
    const { data, view } = this, scale = view.width / data.seconds, each = (height - 9) / data.tiers.length;
    const place = (span) => [span.start * scale, Math.max((span.end - span.start) * scale, 0.5)];
    for (const span of [...data.found, ...data.annotated]) {
      const [left, width] = place(span);
      if (span.confidence !== undefined) this.fill(data.classes[span.label].colour, left, 7 + span.tier * each, width, each);
      if (span.doubt) this.fill(this.theme("doubt"), left, 2, Math.max(width, 2), 4);
    }
    this.pen.strokeRect(view.start * scale + 1, 1, Math.max(view.length * scale - 2, 2), height - 2);
  }

  drawAxis(height) {
    const least = (this.view.length * TICK_PIXELS) / this.view.width;
    const gap = TICK_SECONDS.find((each) => each >= least) ?? 3600 * Math.ceil(least / 3600);
    for (let tick = Math.ceil(this.view.start / gap); this.xOf(tick * gap) < this.view.width; tick++) {
      this.fill(this.theme("faint"), this.xOf(tick * gap), 6, 1, height - 6);
      this.pen.fillText(this.clock(tick * gap, gap < 1 ? 1 : 0), this.xOf(tick * gap) + 4, height / 2 + 2);
    }
  }

  drawRibbon(lane, height) {
    const { pen, xOf } = this;
    for (const span of lane.spans) {
      const left = Math.max(xOf(span.start), -2), right = Math.min(xOf(span.end), this.view.width + 2);
      if (right < left) continue;
      const { label, colour } = this.data.classes[span.label], width = right - left;
      if (span.isAnswer) {
        this.drawAnswer((left + right) / 2, colour, height);
        continue;
      }
      this.fill(colour, left, 0, width > 4 ? width - 1 : Math.max(width, 0.5), height);
      if (lane.kind === "found") this.hatch(left, width, height);
      if (span.doubt && width > 4) this.fill(this.theme("doubt"), left, 0, width - 1, 4);
      pen.fillStyle = inkOn(colour);
      if (width > 24) pen.fillText(this.shortened(label, width - 8), left + 4, height / 2 + 1);
    }
    if (lane.spans.includes(this.chosen)) {
      const left = xOf(this.chosen.start), margin = this.chosen.isAnswer ? 8 : 0;
      pen.strokeRect(left - margin, 1, xOf(this.chosen.end) - left + 2 * margin, height - 2);
    }
    if (this.stretch?.tier === lane.tier) {
      const left = xOf(this.stretch.start), width = xOf(this.stretch.end) - left;
      this.fill(`${this.theme("accent")}55`, left, 0, width, height);
      for (const x of [left, left + width]) this.fill(this.theme("accent"), x - 1, 0, 2, height);
    }
  }

  // Stripes mark a guess, so that it never passes for a person's label.
  hatch(left, width, height) {
    if (!this.stripes) {
      const tile = element("canvas", { width: 8, height: 8 }).getContext("2d");
      tile.fillStyle = "#ffffff48";
      for (let n = 0; n < 16; n++) tile.fillRect((8 + (n >> 3) - (n % 8)) % 8, n % 8, 1, 1);
      this.stripes = this.pen.createPattern(tile.canvas, "repeat");
    }
    this.fill(this.stripes, left, 0, width - 1, height);
  }

  drawAnswer(x, colour, height) {
    const { pen } = this;
    pen.save();
    pen.beginPath();
    for (const [across, down] of [[0, -8], [6, 0], [0, 8], [-6, 0]]) pen.lineTo(x + across, height / 2 + down);
    pen.closePath();
    Object.assign(pen, { fillStyle: colour, lineWidth: 1 });
    pen.fill();
    pen.stroke();
    pen.restore();
  }

  shortened(text, room) {
    const width = this.pen.measureText(text).width, letters = [...text];
    if (width <= room) return text;
    letters.length = Math.ceil((letters.length * room) / width);
    while (letters.length > 1 && this.pen.measureText(`${letters.join("")}…`).width > room) letters.pop();
    return `${letters.join("")}…`;
  }

  drawProbability(lane, height) {
    const { pen, timeAt } = this;
    pen.beginPath();
    pen.moveTo(0, height);
    for (let x = 0; x <= this.view.width; x++) pen.lineTo(x, height * (1 - this.meanProbability(lane, timeAt(x), timeAt(x + 1))));
    pen.lineTo(this.view.width, height);
    pen.fillStyle = lane.colour;
    pen.fill();
  }
}

function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#1c1f24" : "#fff";
}
