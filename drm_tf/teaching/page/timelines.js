// Correcting a recording's timeline. Each edit becomes spans of her own, and the model's are only guesses.

const timelinesView = (() => {
  const OWN = "You", EDGE_PIXELS = 5, SHORTEST = 0.1, STEP = 1 / 15;
  const video = byId("video"), player = new Player(video), ribbons = new Ribbons(byId("ribbons"), video);
  // The ids of this tab's edits, for undoing.
  const edits = [];
  let name = null, tier = 0, isOpen = false, isGuessing = false, shownLines = null, shownModel = null, latest = 0;

  const isGuess = (span) => span.confidence !== undefined;
  const labelOf = (span) => ribbons.data.classes[span.label].label;
  const middle = (span) => (span.start + span.end) / 2;

  // Her own ribbon comes at once, and the model's when it has learnt.
  async function load(withRefit = false) {
    const asked = name, number = withRefit ? latest : ++latest;
    const data = await get("ribbons", { video: name, ...(withRefit && { refit: 1 }) }).catch((error) => notify(error.message));
    if (!data || asked !== name) return;
    if (number !== latest || ribbons.drag) return void (shownLines = null);
    const { chosen, stretch } = ribbons, isFirst = ribbons.name !== name, hadGuesses = ribbons.data?.rows.length;
    ribbons.name = name;
    tier = Math.min(tier, data.tiers.length - 1);
    if (isFirst) return ribbons.open(data, OWN);
    ribbons.update(data, OWN);
    if (!hadGuesses && data.rows.length && !chosen && !stretch && !ribbons.now) ribbons.showUsual();
    const spans = chosen ? data[isGuess(chosen) ? "found" : "annotated"] : [];
    const isSame = (span) => span.tier === chosen.tier && span.isAnswer === chosen.isAnswer && span.start < middle(chosen) && middle(chosen) < span.end;
    ribbons.choose(spans.find(isSame) ?? null, stretch?.tier < data.tiers.length ? stretch : null);
  }

  function openRecording(wanted) {
    name = wanted;
    shownLines = shownModel = null;
    player.open(name, study.videos.find((each) => each.name === name).seconds);
    update();
  }

  async function change(action, body, chosen) {
    const id = await save(action, body);
    if (id) edits.push(id);
    // What she has just made is the choice, so that she can go on with it.
    if (id) Object.assign(ribbons, { chosen, stretch: null });
    await load();
  }

  function mark(target, spans, more = {}) {
    const [start, end] = spans[0] ?? [0, 0], own = target.tier;
    const body = { video: name, tier: ribbons.data.tiers[own], spans: spans.filter(([from, to]) => to - from > 0.002), is_of_guess: isGuess(target), ...more };
    return change("edit", body, more.stretch ? null : { start, end, tier: own });
  }

  const withTarget = (action) => () => ribbons.withChoice(action);
  const withSpan = (action) => () => (ribbons.chosen && !ribbons.chosen.isAnswer ? action(ribbons.chosen) : ribbons.say("Choose a span first."));

  function relabel(label) {
    ribbons.withChoice((target) => {
      if (!target.isAnswer) return mark(target, [[target.start, target.end, label]]);
      change("answer", { question: { video: name, seconds: middle(target), tier: ribbons.data.tiers[target.tier] }, label }, target);
    });
  }

  // What the span no longer covers is nothing.
  function resize(span, start, end) {
    if (end - start < SHORTEST) return ribbons.say("A span must start before it ends.");
    mark(span, [[start, end, labelOf(span)], [span.start, Math.min(start, span.end), BACKGROUND], [Math.max(end, span.start), span.end, BACKGROUND]]);
  }

  function split(span) {
    const { now } = ribbons;
    if (now - span.start < SHORTEST || span.end - now < SHORTEST) return ribbons.say("Move the playhead inside the span first.");
    mark(span, [[now, span.end, labelOf(span)], [span.start, now, labelOf(span)]]);
  }

  function check(target) {
    if (target.isAnswer || !ribbons.data.rows.some((row) => ribbons.data.classes[row].tier === target.tier)) return ribbons.say("There is no guess here to check.");
    const guesses = ribbons.data.found.filter((span) => span.tier === target.tier && span.start < target.end && target.start < span.end);
    mark(target, guesses.map((span) => [span.start, span.end, labelOf(span)]), { stretch: [target.start, target.end] });
  }

  async function undo() {
    if (!edits.length) return ribbons.say("There is nothing to undo.");
    await save("undo", edits.pop());
    await load();
  }

  function select(from, to) {
    const [start, end] = [from, to].map((time) => clamp(time, 0, ribbons.data.seconds)).sort((one, other) => one - other);
    ribbons.choose(null, { start, end, tier });
  }

  function step(direction, event) {
    video.pause();
    ribbons.stopAt = null;
    ribbons.seek(ribbons.now + direction * (event.shiftKey ? 1 : STEP));
  }

  function changeRibbon(direction) {
    const lanes = ribbons.lanes.filter((lane) => lane.tier !== undefined), { now, chosen } = ribbons;
    const from = lanes.findIndex((lane) => (chosen ? lane.spans.includes(chosen) : lane.tier === tier));
    const under = (lane) => lane.spans.findLast((span) => span.start - STEP <= now && now <= span.end + STEP);
    const further = direction > 0 ? lanes.slice(from + 1) : lanes.slice(0, chosen ? from : from + 1).reverse();
    const lane = further.find((each) => under(each) || each.tier !== tier);
    if (!lane) return;
    tier = lane.tier;
    ribbons.choose(under(lane) ?? null);
  }

  ribbons.editAt = (event) => {
    const lane = ribbons.laneAt(event), time = (x) => clamp(ribbons.timeAt(x), 0, ribbons.data.seconds);
    if (lane?.tier === undefined) return null;
    const spans = lane.spans.filter((span) => !span.isAnswer), under = ribbons.spanAt(event);
    const edges = [under, ...spans].filter((span) => spans.includes(span)).flatMap((span) => [[span, "start"], [span, "end"]]);
    const [span, side] = edges.find(([own, key]) => Math.abs(ribbons.xOf(own[key]) - event.offsetX) < EDGE_PIXELS) ?? [];
    if (span) {
      const moved = { start: span.start, end: span.end, tier: span.tier };
      const move = (x) => {
        moved[side] = side === "start" ? Math.min(time(x), span.end - SHORTEST) : Math.max(time(x), span.start + SHORTEST);
        video.pause();
        ribbons.seek(moved[side]);
        ribbons.choose(null, moved);
      };
      return { cursor: "ew-resize", move, drop: () => resize(span, moved.start, moved.end) };
    }
    if (lane.kind !== "annotated" && !event.shiftKey) return null;
    const from = time(event.offsetX);
    return { cursor: under ? "" : "text", move: (x) => ((tier = lane.tier), select(from, time(x))) };
  };

  const actions = {
    s: withSpan(split),
    delete: () => relabel(ribbons.chosen?.isAnswer ? null : BACKGROUND),
    backspace: () => actions.delete(),
    c: withTarget(check),
    f: withTarget((target) => (target.isAnswer ? relabel(null) : mark({ tier: target.tier }, [[target.start, target.end, null]]))),
    u: undo,
    "[": withSpan((span) => resize(span, ribbons.now, span.end)),
    "]": withSpan((span) => resize(span, span.start, ribbons.now)),
    i: () => select(ribbons.now, Math.max(ribbons.stretch?.end ?? 0, ribbons.now + SHORTEST)),
    o: () => select(ribbons.stretch?.start ?? ribbons.chosen?.start ?? 0, ribbons.now),
    ",": (event) => step(-1, event),
    "<": (event) => step(-1, event),
    ".": (event) => step(1, event),
    ">": (event) => step(1, event),
    arrowup: () => changeRibbon(-1),
    arrowdown: () => changeRibbon(1),
    escape: () => ribbons.choose(null),
  };
  const needingTarget = [
    button("Checked", "C", actions.c, "The model is right here, so its spans and the time between them become yours."),
    button("Split", "S", actions.s, "Cut the span in two at the playhead."),
    button("Delete", "Del", actions.delete, "Nothing happens here."),
    button("Forget", "F", actions.f, "Take back what you marked here, and leave it to the model."),
  ];
  byId("edits").append(...needingTarget, button("Undo", "U", undo));

  const drawChoices = whenChanged((classes) => byId("relabel").replaceChildren(...choiceButtons({ classes }, relabel)));
  const currentTier = () => tierNamed(ribbons.data?.tiers[tier]);

  ribbons.onChoice = () => {
    const target = ribbons.chosen ?? ribbons.stretch;
    tier = target?.tier ?? tier;
    drawChoices(currentTier()?.classes.map(({ label, colour }) => ({ label, colour })) ?? [{ label: BACKGROUND }]);
    for (const each of [...byId("relabel").children, ...needingTarget]) each.disabled = !target;
    const where = study.tiers.length > 1 ? [" on ", named(ribbons.data.tiers[tier])] : [];
    byId("editing-hint").replaceChildren(...(target ? ["Say what it is", ...where, ":"] : ["Click a span, or drag along your own ribbon to select a stretch", ...where, "."]));
  };

  const drawRecordings = whenChanged((names) => {
    byId("recording").replaceChildren(...names.map((each) => new Option(each, each, false, each === name)));
  });
  byId("recording").onchange = ({ target }) => {
    target.blur();
    openRecording(target.value);
  };

  async function update() {
    const names = study.videos.filter((each) => each.is_ready).map((each) => each.name), canShow = names.length && study.tiers.length;
    byId("no-timeline").textContent = study.tiers.length ? "A recording can be opened as soon as it is analysed." : "Name your classes first, under Classes.";
    byId("no-timeline").hidden = Boolean(canShow);
    byId("editor").hidden = !canShow;
    if (!canShow) return;
    drawRecordings(names);
    if (!name) return openRecording(names[0]);
    if (shownLines !== study.lines) {
      shownLines = study.lines;
      await load();
    }
    if (isGuessing || study.is_learning || shownModel === study.learnt || !isOpen) return;
    [isGuessing, shownModel] = [true, study.learnt];
    await load(true);
    isGuessing = false;
  }

  return {
    ribbons,
    keys: () => (currentTier() ? { ...ribbons.keys, ...actions, ...choiceKeys(currentTier(), relabel) } : {}),
    open: () => (isOpen = true),
    close() {
      isOpen = false;
      video.pause();
    },
    update,
  };
})();
