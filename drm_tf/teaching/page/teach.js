// The tabs, and the line that says what the server is doing.

const POLL_MILLISECONDS = 700;
const views = { classes: classesView, questions: questionsView, timelines: timelinesView, score: scoreView, results: resultsView };
let view = null, isRefreshing = false, isStale = false;

function showTab() {
  const wanted = location.hash.slice(1), name = Object.hasOwn(views, wanted) ? wanted : study.tiers.length ? "questions" : "classes";
  history.replaceState(null, "", `#${name}`);
  view?.close?.();
  for (const each of Object.keys(views)) byId(`${each}-view`).hidden = each !== name;
  for (const link of byId("tabs").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (document.activeElement.matches("a, #begin")) document.activeElement.blur();
  notify(null);
  view = views[name];
  view.open?.();
  view.update();
}

const drawProblems = whenChanged((problems) => {
  const lines = problems.map((text) => element("p", {}, text)), title = counted(problems.length, "problem");
  byId("problems").replaceChildren(...(lines.length ? [element("details", { className: "warning", open: lines.length < 2 }, element("summary", {}, title), ...lines)] : []));
});

function showStatus() {
  const usable = study.videos.filter((video) => !video.problem), sum = (key) => usable.reduce((total, video) => total + video[key], 0);
  const done = sum("analysed") / (sum("seconds") || 1), ready = usable.filter((video) => video.is_ready).length;
  const analysis = study.is_preparing ? "Preparing the model, which takes a minute the first time" : `Analysing: ${ready} of ${usable.length} videos, ${percent(done)}`;
  const parts = [study.is_analysing ? analysis : counted(ready, "video"), `${counted(study.answers, "answer")} saved`];
  byId("status").textContent = parts.join(" · ");
  Object.assign(byId("progress"), { value: done, hidden: !study.is_analysing });
  const unusable = study.videos.filter((video) => video.problem).map((video) => `${video.name}: ${video.problem}`);
  drawProblems([...study.problems, ...unusable, study.errors.learning].filter(Boolean));
}

async function refresh() {
  if ((isStale = isRefreshing)) return;
  isRefreshing = true;
  try {
    study = await get("state");
    showStatus();
    view ? view.update() : showTab();
  } catch (error) {
    byId("status").textContent = error.message;
  }
  isRefreshing = false;
  if (isStale) refresh();
}

onKeys(() => (view && !isStopped() ? view.keys() : {}));
addEventListener("hashchange", () => study && showTab());
setInterval(refresh, POLL_MILLISECONDS);
refresh();
