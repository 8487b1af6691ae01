// The lanes together with a video: playing a span, moving between spans, zooming and panning.

const MIN_VIEW_SECONDS = 2, ZOOM = 2, DRAG_PIXELS = 4, REACH_PIXELS = 3, ANSWER_PIXELS = 7;
// At first, the usual span is at least this wide.
const READABLE_PIXELS = 24;

class Ribbons extends Lanes {
  now = 0;
  stopAt = null;
  drag = null;
  // For a page that edits. Given a press, it may return what to do as the pointer moves and lifts.
  editAt = () => null;
  onChoice = () => {};

  keys = {
    p: () => this.step(this.data.found, -1),
    n: () => this.step(this.data.found, 1),
    arrowleft: () => this.keys.p(),
    arrowright: () => this.keys.n(),
    d: (event) => this.step(this.doubtful, event.shiftKey ? -1 : 1),
    r: () => this.withChoice((span) => this.goTo(span.start, span)),
    z: () => this.withChoice(({ start, end }) => this.show(start - Math.max(end - start, 1) / 2, end - start + Math.max(end - start, 1))),
    "+": () => this.zoom(ZOOM),
    "=": () => this.zoom(ZOOM),
    "-": () => this.zoom(1 / ZOOM),
    w: () => this.show(0, this.data.seconds),
    " ": () => (this.video.paused ? this.play() : this.video.pause()),
  };

  constructor(root, video) {
    const tools = element("nav", { className: "tools" }), said = element("output", { id: "chosen", ariaLive: "polite" });
    root.append(tools, said);
    super(root);
    Object.assign(this, { video, said, doubts: element("span", { id: "doubts" }) });
    const tool = (text, key, title) => button(text, key, this.keys[key.toLowerCase()], title);
    tools.append(
      tool("Previous", "P"), tool("Next", "N"),
      tool(["Next doubtful ", this.doubts], "D", "The model is unsure of it, or the two ribbons differ. Shift+D goes back."),
      tool("Replay", "R"), tool("Zoom to span", "Z"), tool("In", "+"), tool("Out", "-"), tool("Whole", "W"),
    );
    this.listenToPointer();
    video.addEventListener("play", () => this.followEachFrame());
    video.addEventListener("timeupdate", () => this.follow());
    video.addEventListener("seeking", () => {
      const span = this.chosen, time = video.currentTime;
      if (span && (time < span.start - 0.1 || time > span.end)) this.stopAt = null;
      this.follow();
    });
    const redraw = () => this.data && this.show(this.view.start);
    new ResizeObserver(redraw).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }

  // Starts at the beginning of another recording.
  open(data, own) {
    Object.assign(this, { now: 0, stopAt: null, chosen: null, stretch: null });
    this.update(data, own);
    this.choose(null);
    this.showUsual();
  }

  showUsual() {
    const spans = this.data.found.length ? this.data.found : this.data.annotated.filter((span) => !span.isAnswer);
    const lengths = spans.map((span) => span.end - span.start).sort((one, other) => one - other);
    this.show(0, ((lengths[lengths.length >> 1] ?? this.data.seconds) * this.canvas.clientWidth) / READABLE_PIXELS);
  }

  update(data, own) {
    this.setData(data, own);
    this.doubtful = [...data.found, ...data.annotated].filter((span) => span.doubt).sort((one, other) => one.start - other.start);
    this.doubts.textContent = `(${this.doubtful.length})`;
    this.show(this.view.start);
  }

  show(start, length = this.view.length) {
    this.view.length = Math.min(Math.max(length, MIN_VIEW_SECONDS), this.data.seconds);
    this.view.start = clamp(start, 0, this.data.seconds - this.view.length);
    this.draw();
    this.showTime(this.now);
  }

  isInView = (seconds) => this.xOf(seconds) >= 0 && this.xOf(seconds) <= this.view.width;

  // About the playhead, unless the view has been moved away from it.
  zoom(factor, about = this.isInView(this.now) ? this.now : this.view.start + this.view.length / 2) {
    const length = Math.min(Math.max(this.view.length / factor, MIN_VIEW_SECONDS), this.data.seconds);
    this.show(about - ((about - this.view.start) * length) / this.view.length, length);
  }

  describe(span) {
    const isGuess = span.confidence !== undefined, origin = isGuess ? percent(span.confidence) : this.data.origin;
    const times = span.isAnswer ? `at ${this.clock(span.start)}` : `${this.clock(span.start)} to ${this.clock(span.end)}`;
    return [named(this.data.classes[span.label].name), ` (${origin}), ${times}`, span.doubt && element("em", {}, `. Doubtful: ${span.doubt}`)].filter(Boolean);
  }

  say = (...parts) => this.said.replaceChildren(...parts);
  withChoice = (action) => (this.chosen ?? this.stretch ? action(this.chosen ?? this.stretch) : this.say("Choose a span first."));
  // A video that can't be played has its own message.
  play = () => this.video.play().catch(() => {});

  choose(span, stretch = null) {
    Object.assign(this, { chosen: span, stretch });
    this.say(...(span ? this.describe(span) : stretch ? [`${this.clock(stretch.start)} to ${this.clock(stretch.end)} is selected.`] : []));
    this.onChoice();
    this.draw();
  }

  seek(seconds) {
    this.now = this.video.currentTime = clamp(seconds, 0, this.data.seconds);
    this.showTime(this.now);
  }

  goTo(seconds, span = null) {
    const plays = span && !span.isAnswer;
    this.seek(span?.isAnswer ? (span.start + span.end) / 2 : seconds);
    this.stopAt = plays ? span.end : null;
    if (span !== this.stretch || !span) this.choose(span);
    const end = span?.end ?? this.now;
    this.show(this.isInView(this.now) && this.isInView(end) ? this.view.start : Math.min(this.now, (this.now + end - this.view.length) / 2));
    if (plays) this.play();
  }

  step(spans, direction) {
    const { chosen, now } = this, isThere = chosen && now >= chosen.start - 0.1 && now <= chosen.end + 0.5;
    const from = isThere ? chosen.start : now;
    let span = direction > 0 ? spans.find((each) => each.start >= from) : spans.findLast((each) => each.start < from);
    if (isThere && spans.includes(chosen)) span = spans[spans.indexOf(chosen) + direction];
    if (span) return this.goTo(span.start, span);
    this.say(`There is no ${direction > 0 ? "later" : "earlier"} ${spans === this.doubtful ? "doubtful span" : "span"}.`);
  }

  follow() {
    const { video } = this;
    if (video.hidden || !video.readyState || !this.data) return;
    const wasSeen = this.isInView(this.now);
    this.now = video.currentTime;
    if (this.stopAt !== null && this.now >= this.stopAt) {
      this.stopAt = null;
      video.pause();
    }
    if (!this.isInView(this.now) && (wasSeen || video.seeking) && !this.drag) this.show(this.now - this.view.length / 10);
    else this.showTime(this.now);
  }

  followEachFrame() {
    this.follow();
    if (!this.video.paused) requestAnimationFrame(() => this.followEachFrame());
  }

  spanAt(event) {
    const spans = this.laneAt(event)?.spans ?? [];
    const distance = (span) => Math.max(this.xOf(span.start) - event.offsetX, event.offsetX - this.xOf(span.end), 0);
    const nearest = (own, reach) => own.filter((span) => distance(span) <= reach).reverse().sort((one, other) => distance(one) - distance(other))[0];
    return nearest(spans.filter((span) => span.isAnswer), ANSWER_PIXELS) ?? nearest(spans, REACH_PIXELS);
  }

  // What a drag from this press does, where the page doesn't edit.
  moveAt(event) {
    const { start } = this.view, from = event.offsetX;
    if (this.laneAt(event)?.kind !== "overview") return { move: (x) => this.show(start - ((x - from) / this.view.width) * this.view.length) };
    const move = (x) => this.show((x / this.view.width) * this.data.seconds - this.view.length / 2);
    move(from);
    return { move, hasMoved: true };
  }

  listenToPointer() {
    const { canvas } = this;
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = { x: event.offsetX, ...(this.editAt(event) ?? this.moveAt(event)) };
    };
    canvas.onpointermove = (event) => {
      if (this.drag) {
        if ((this.drag.hasMoved ||= Math.abs(event.offsetX - this.drag.x) > DRAG_PIXELS)) this.drag.move(event.offsetX);
        return;
      }
      const span = this.spanAt(event);
      canvas.title = span ? this.describe(span).map((part) => part.textContent ?? part).join("") : "";
      canvas.style.cursor = this.editAt(event)?.cursor ?? "";
    };
    canvas.onpointerup = (event) => {
      const { drag } = this, span = this.spanAt(event);
      this.drag = null;
      if (drag?.hasMoved) drag.drop?.();
      else if (drag) this.goTo(span?.start ?? this.timeAt(event.offsetX), span);
    };
    canvas.onpointercancel = () => (this.drag = null);
    canvas.addEventListener("wheel", (event) => {
      // Over the probabilities, which may fill the screen, the wheel still scrolls the page.
      if (this.laneAt(event)?.kind === "probability" && !event.ctrlKey) return;
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.show(this.timeAt(event.deltaX));
      else this.zoom(ZOOM ** (-event.deltaY / 300), this.timeAt(event.offsetX));
    }, { passive: false });
  }
}
