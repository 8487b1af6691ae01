// The video, the keys and the pointer.

const video = byId("video");
const MIN_VIEW_SECONDS = 2, ZOOM = 2, DRAG_PIXELS = 4, REACH_PIXELS = 3;
// At first, the usual span is at least this wide.
const READABLE_PIXELS = 24;
const doubtful = [...data.found, ...data.annotated].filter((span) => span.doubt);
doubtful.sort((one, other) => one.start - other.start);
// A video on another branch of the disk has its path in a file beside the page.
const place = window.farVideo ?? data, sources = [...place.sources];
byId("command").textContent = place.command;
let now = 0, stopAt = null, drag = null;

function show(start, length = view.length) {
  view.length = Math.min(Math.max(length, MIN_VIEW_SECONDS), data.seconds);
  view.start = clamp(start, 0, data.seconds - view.length);
  draw();
  showTime();
}

function zoom(factor, about) {
  const length = Math.min(Math.max(view.length / factor, MIN_VIEW_SECONDS), data.seconds);
  about = clamp(about, view.start, view.start + view.length);
  show(about - ((about - view.start) * length) / view.length, length);
}

function showTime() {
  byId("playhead").style.left = `${xOf(now)}px`;
  byId("now").textContent = clock(now);
  // A span starts halfway between two moments, and should show its own.
  const time = now + data.step / 10;
  probabilityLanes.forEach((lane, row) => {
    lane.lastChild.textContent = `${Math.round(100 * meanProbability(row, time, time))}%`;
  });
}

function describe(span) {
  const name = document.createElement("bdi");
  name.textContent = data.classes[span.label].name;
  const origin = data.found.includes(span) ? `${Math.round(100 * span.confidence)}%` : "annotated";
  const doubt = span.doubt ? `. Doubtful: ${span.doubt}` : "";
  return [name, ` (${origin}), ${clock(span.start)} to ${clock(span.end)}${doubt}`];
}

function goTo(seconds, span = null) {
  now = video.currentTime = clamp(seconds, 0, data.seconds);
  stopAt = span?.end ?? null;
  view.chosen = span;
  byId("chosen").replaceChildren(...(span ? describe(span) : []));
  const end = span?.end ?? now, isSeen = now >= view.start && end <= view.start + view.length;
  show(isSeen ? view.start : Math.min(now, (now + end - view.length) / 2));
  if (span) play();
}

// A video that can't be played has its own message.
const play = () => video.play().catch(() => {});

function step(spans, direction) {
  const chosen = view.chosen;
  const isThere = chosen && now >= chosen.start - 0.1 && now <= chosen.end + 0.5;
  const from = isThere ? chosen.start : now;
  let span = direction > 0 ? spans.find((s) => s.start >= from) : spans.findLast((s) => s.start < from);
  if (isThere && spans.includes(chosen)) span = spans[spans.indexOf(chosen) + direction];
  if (span) return goTo(span.start, span);
  const kind = spans === doubtful ? "doubtful span" : "span";
  byId("chosen").textContent = `There is no ${direction > 0 ? "later" : "earlier"} ${kind}.`;
}

function follow() {
  if (video.hidden || !video.readyState) return;
  const wasSeen = xOf(now) >= 0 && xOf(now) <= view.width;
  now = video.currentTime;
  if (stopAt !== null && now >= stopAt) {
    stopAt = null;
    video.pause();
  }
  const isSeen = xOf(now) >= 0 && xOf(now) <= view.width;
  if (!isSeen && (wasSeen || video.seeking) && !drag) show(now - view.length / 10);
  else showTime();
}

function followEachFrame() {
  follow();
  if (!video.paused) requestAnimationFrame(followEachFrame);
}

function load(source) {
  video.hidden = !source;
  byId("unplayable").hidden = Boolean(source);
  if (source) video.src = source;
  else video.pause();
}

const KEYS = {
  n: () => step(data.found, 1),
  p: () => step(data.found, -1),
  d: (event) => step(doubtful, event.shiftKey ? -1 : 1),
  "+": () => zoom(ZOOM, now),
  "=": () => zoom(ZOOM, now),
  "-": () => zoom(1 / ZOOM, now),
  0: () => show(0, data.seconds),
  " ": () => (video.paused ? play() : video.pause()),
};
KEYS.arrowright = KEYS.n;
KEYS.arrowleft = KEYS.p;

const laneUnder = (event) => lanes.find((each) => event.clientY <= each.getBoundingClientRect().bottom + 1);
const laneAt = (event) => laneUnder(event)?.dataset.lane;

function spanAt(event) {
  const spans = spansOn(laneUnder(event));
  const within = (reach) => (span) =>
    xOf(span.start) - reach <= event.offsetX && event.offsetX <= xOf(span.end) + reach;
  return spans.findLast(within(0)) ?? spans.find(within(REACH_PIXELS));
}

function centreOn(event) {
  show((event.offsetX / view.width) * data.seconds - view.length / 2);
}

canvas.onpointerdown = (event) => {
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId);
  drag = { x: event.offsetX, start: view.start, isOverview: laneAt(event) === "overview" };
  if (drag.isOverview) centreOn(event);
};
canvas.onpointermove = (event) => {
  if (!drag) {
    const span = spanAt(event);
    canvas.title = span ? describe(span).map((part) => part.textContent ?? part).join("") : "";
  } else if (drag.isOverview) centreOn(event);
  else if ((drag.moved ||= Math.abs(event.offsetX - drag.x) > DRAG_PIXELS)) {
    show(drag.start - ((event.offsetX - drag.x) / view.width) * view.length);
  }
};
canvas.onpointerup = (event) => {
  if (drag && !drag.moved && !drag.isOverview) {
    const span = spanAt(event);
    goTo(span?.start ?? timeAt(event.offsetX), span);
  }
  drag = null;
};
canvas.onpointercancel = () => (drag = null);
canvas.addEventListener("wheel", (event) => {
  // Over the probabilities, which may fill the screen, the wheel still scrolls the page.
  if (laneAt(event) === "probability" && !event.ctrlKey) return;
  event.preventDefault();
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) show(timeAt(event.deltaX));
  else zoom(ZOOM ** (-event.deltaY / 300), timeAt(event.offsetX));
}, { passive: false });

addEventListener("keydown", (event) => {
  // On a keyboard in another script, a letter goes by its place.
  const place = /^[\x00-\x7f]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const action = KEYS[place.toLowerCase()];
  const isTheirs = event.key === " " && event.target !== document.body;
  if (!action || isTheirs || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
  action(event);
}, { capture: true });
for (const button of document.querySelectorAll("button")) {
  button.onclick = (event) => {
    if (event.detail) button.blur();  // After a click, Space should play, not press it again.
    KEYS[button.dataset.key](event);
  };
}

video.onerror = () => load(sources.shift());
// With a picture that it can't decode, a browser may still play the sound.
video.onloadedmetadata = () => (video.videoWidth ? (video.currentTime = now) : load(sources.shift()));
video.onplay = followEachFrame;
video.ontimeupdate = follow;
video.onseeking = () => {
  const span = view.chosen, time = video.currentTime;
  if (span && (time < span.start - 0.1 || time > span.end)) stopAt = null;
  follow();
};
byId("choose").onchange = ({ target }) => target.files[0] && load(URL.createObjectURL(target.files[0]));
addEventListener("resize", () => show(view.start));

const lengths = data.found.map((span) => span.end - span.start).sort((one, other) => one - other);
const usual = lengths[lengths.length >> 1] ?? data.seconds;
show(0, (usual * canvas.clientWidth) / READABLE_PIXELS);
load(sources.shift());
