// Asking about one moment after another. The next questions are loaded while she answers this one.

const questionsView = (() => {
  const LOOP_SECONDS = 3, MOMENT_SECONDS = 0.2, AHEAD = 3, SIMILAR = 5;
  // The first of the queue is being asked. `answered` has this tab's own, for undoing.
  const queue = [], answered = [];
  let isAsking = false, isSaving = false, isExhausted = false, isOpen = false, shown = null;

  function prepared(question) {
    const start = Math.max(question.seconds - LOOP_SECONDS / 2, 0);
    const [clip, still] = [true, false].map((loop) => element("video", { loop, muted: true, playsInline: true, preload: "auto" }));
    const item = { question, clip, still, moment: question.seconds - start };
    const seconds = item.moment + LOOP_SECONDS / 2;
    // One at a time, so that the one that she needs first doesn't share the processor.
    item.loaded = (queue.at(-1)?.loaded ?? Promise.resolve())
      .then(() => request("piece", { video: question.video, start, seconds }))
      .then((response) => response.blob())
      .then((piece) => new Promise((resolve, reject) => {
        Object.assign(clip, { onloadeddata: resolve, onerror: () => reject(new Error("This browser can't play H.264 video.")) });
        clip.src = still.src = URL.createObjectURL(piece);
        still.currentTime = item.moment + 0.02;
      }))
      .catch((error) => (item.error = error.message))
      .then(() => (item.isLoaded = true))
      .then(show);
    return item;
  }

  function discard(item) {
    item.loaded.then(() => {
      URL.revokeObjectURL(item.clip.src);
      for (const video of [item.clip, item.still]) {
        video.removeAttribute("src");
        video.load();
      }
    });
  }

  const ask = (count, more = {}) => post("questions", { count, besides: queue.map((each) => each.question), tier: tierChoice().value, ...more });
  const tierChoice = () => byId("tier-choice").querySelector("select");

  async function refill() {
    if (isAsking || !isOpen || queue.length > AHEAD || !study.can_ask || !study.tiers.length) return;
    isAsking = true;
    const before = answered.length;
    const found = await ask(AHEAD + 1 - queue.length).catch((error) => notify(error.message));
    isAsking = false;
    if (!found) return;
    const isSame = (one) => ({ question }) => ["video", "seconds", "tier"].every((key) => one[key] === question[key]);
    for (const question of found) {
      if (![...queue, ...answered.slice(before)].some(isSame(question))) queue.push(prepared(question));
    }
    isExhausted = !found.length;
    show();
  }

  function show() {
    const item = queue[0], isReady = Boolean(item?.isLoaded);
    byId("no-question").textContent = waitingFor();
    byId("no-question").hidden = Boolean(item && (isReady || shown));
    byId("asking").hidden = !byId("no-question").hidden;
    byId("asking").inert = !isReady;
    if (shown && shown !== item) shown.clip.pause();
    if (!isReady || !isOpen) return;
    const tier = tierNamed(item.question.tier);
    drawChoices({ classes: tier.classes.map(({ label, colour }) => ({ label, colour })) });
    if (shown === item) return;
    shown = item;
    byId("clip").replaceChildren(item.error ? element("p", { className: "warning" }, item.error) : item.clip);
    byId("still").replaceChildren(item.still);
    byId("asked-tier").replaceChildren(...(study.tiers.length > 1 ? [named(tier.name)] : []));
    byId("whereabouts").replaceChildren(named(item.question.video), ` at ${clock(item.question.seconds)}`);
    item.clip.play().catch(() => {});
  }

  function waitingFor() {
    if (!study.tiers.length) return "Name your classes first, under Classes.";
    if (isExhausted && !queue.length) return "Every moment that is analysed has been labelled or asked about.";
    if (study.can_ask) return "Loading a question…";
    if (!study.is_analysing && !study.videos.some((video) => video.is_ready)) return "None of the videos can be used.";
    return "The first question will come as soon as the first video is analysed.";
  }

  const drawChoices = whenChanged((tier) => byId("choices").replaceChildren(...choiceButtons(tier, answer)));

  async function answer(label) {
    const item = queue[0];
    // She can't have seen a question that isn't on the screen, and can only pass over one that won't play.
    if (isSaving || !item || item !== shown || (item.error && label !== null)) return;
    isSaving = true;
    const id = await save("answer", { question: item.question, label });
    isSaving = false;
    if (!id) return;
    queue.splice(queue.indexOf(item), 1);
    answered.push({ question: item.question, id });
    byId("last-answer").replaceChildren("Saved: ", named(label === null ? "Can't tell" : classTitle(label)));
    show();
    discard(item);
    refill();
  }

  async function undo() {
    if (isSaving || !answered.length) return;
    isSaving = true;
    const { question, id } = answered.pop();
    await save("undo", id);
    isSaving = false;
    queue.unshift(prepared(question));
    byId("last-answer").textContent = "That answer is taken back, and here is its question again.";
    show();
  }

  async function askAboutSimilar() {
    const item = queue[0], found = item && (await ask(SIMILAR, { like: item.question }).catch((error) => notify(error.message)));
    if (!found) return;
    const later = queue.splice(1);
    for (const question of found) queue.push(prepared(question));
    queue.push(...later);
    byId("last-answer").textContent = `The next ${counted(found.length, "question")} will be about moments like this one.`;
  }

  function animate() {
    if (!isOpen) return;
    const { clip, moment } = shown ?? {};
    if (clip?.duration) {
      const length = moment + LOOP_SECONDS / 2;
      byId("loop-moment").style.left = percent(moment / length);
      byId("loop-now").style.left = `${(100 * clip.currentTime) / length}%`;
      byId("clip").classList.toggle("at-moment", Math.abs(clip.currentTime - moment) < MOMENT_SECONDS);
    }
    requestAnimationFrame(animate);
  }

  const drawTiers = whenChanged((names) => {
    tierChoice().replaceChildren(new Option("each tier in turn", ""), ...names.map((name) => new Option(name, name)));
    byId("tier-choice").hidden = names.length < 2;
  });
  tierChoice().onchange = ({ target }) => {
    target.blur();
    keepOnly((question) => !target.value || question.tier === target.value);
  };

  function keepOnly(isWanted) {
    const all = queue.splice(0);
    for (const item of all) isWanted(item.question) ? queue.push(item) : discard(item);
    show();
    refill();
  }

  const once = (action) => (event) => event.repeat || action();
  const others = { x: once(() => answer(null)), "?": once(() => answer(null)), u: once(undo), backspace: once(undo), m: once(askAboutSimilar) };
  byId("other-choices").append(
    button("Can't tell", "X", others.x, "Nothing is learnt from this moment, and it isn't asked about again."),
    button("Undo", "U", others.u),
    button("More like this", "M", others.m, "Ask next about the moments that look most like this one."),
  );

  return {
    keys: () => ({
      ...(shown && tierNamed(shown.question.tier) ? choiceKeys(tierNamed(shown.question.tier), answer) : {}),
      ...others,
      " ": () => (shown?.clip.paused ? shown.clip.play() : shown?.clip.pause()),
    }),
    open() {
      isOpen = true;
      shown = null;
      requestAnimationFrame(animate);
    },
    close() {
      isOpen = false;
      shown?.clip.pause();
    },
    update() {
      drawTiers(study.tiers.map((tier) => tier.name));
      keepOnly((question) => tierNamed(question.tier));
    },
  };
})();
