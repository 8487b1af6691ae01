// The accuracy that the random questions show, and how it has grown with her answers.

const scoreView = (() => {
  const WIDTH = 700, HEIGHT = 190, LEFT = 40, BOTTOM = 36;
  // By each tier's name. The server refits for each point, so a curve is fetched only while it is seen.
  const curves = new Map();
  let fetchedFor = null, isFetching = false;

  const range = ({ low, high }) => `${percent(low)} to ${percent(high)}`;

  function shape(tag, attributes, ...children) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  function chart(points) {
    const x = (answers) => LEFT + (answers / points.at(-1).answers) * (WIDTH - LEFT - 12), y = (share) => 6 + (1 - share) * (HEIGHT - BOTTOM - 6);
    const along = (key) => points.map(({ answers, accuracy }) => `${x(answers)},${y(accuracy[key])}`);
    const text = (across, down, anchor, words) => shape("text", { x: across, y: down, "text-anchor": anchor }, words);
    const told = points.map(({ answers, accuracy }) => `${percent(accuracy.value)} after ${answers} answers`);
    return shape(
      "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": told.join(", ") },
      ...[0, 0.25, 0.5, 0.75, 1].flatMap((share) => [shape("line", { x1: LEFT, x2: WIDTH, y1: y(share), y2: y(share) }), text(LEFT - 6, y(share) + 4, "end", percent(share))]),
      shape("polygon", { points: [...along("low"), ...along("high").reverse()].join(" ") }),
      shape("polyline", { points: along("value").join(" ") }),
      ...points.flatMap(({ answers, accuracy }, n) => [
        shape("circle", { cx: x(answers), cy: y(accuracy.value), r: 4 }, shape("title", {}, told[n])),
        text(x(answers), HEIGHT - BOTTOM + 16, "middle", String(answers)),
      ]),
      text((WIDTH + LEFT) / 2, HEIGHT - 2, "middle", "Answers that the model had learnt from"),
    );
  }

  function classTable(tier) {
    const row = (cell, ...values) => element("tr", {}, ...values.map((value) => element(cell, {}, ...[value].flat())));
    const { by_class: byClass } = tier.accuracy, known = choicesOf(tier).filter(({ label }) => Object.hasOwn(byClass, label));
    const rows = known.map(({ label, colour }) => {
      const share = byClass[label];
      return row("td", [swatch(colour), named(classTitle(label))], percent(share.value), range(share), share.answers);
    });
    return [
      rows.length > 0 && element("table", {}, row("th", "Class", "Found", "95% interval", "Random answers"), ...rows),
      rows.length < tier.classes.length && element("p", { className: "faint" }, "A class gets a figure of its own once it has five random answers."),
    ];
  }

  function card(tier) {
    const title = study.tiers.length > 1 && element("h3", {}, named(tier.name)), { accuracy } = tier;
    if (!accuracy) return element("div", { className: "card" }, title, "There is no figure yet. It needs answers of two kinds, and one question that was drawn at random.");
    const { overall, commonest, reach } = accuracy, points = curves.get(tier.name) ?? [];
    return element(
      "div", { className: "card" }, title,
      element("p", { className: "headline" }, percent(overall.value), element("span", {}, " of moments get the right label")),
      element("p", {}, `The true figure is probably from ${range(overall)}. That is a 95% interval, from ${counted(overall.answers, "random answer")}, and more answers will narrow it. Always naming the commonest class would get ${percent(commonest)}.`),
      reach < 0.95 && element("p", {}, `So far this speaks of ${percent(reach)} of your footage, since the rest was not yet analysed when those questions were drawn.`),
      points.length > 1 && chart(points),
      points.length > 1 && element("p", { className: "faint" }, "While the curve still climbs, more answers are worth giving."),
      ...classTable(tier),
    );
  }

  const draw = whenChanged(() => byId("scores").replaceChildren(...study.tiers.map(card)));

  return {
    keys: () => ({}),
    async update() {
      draw(study.tiers, [...curves]);
      if (isFetching || study.is_learning || fetchedFor === study.learnt) return;
      [isFetching, fetchedFor] = [true, study.learnt];
      for (const { name } of study.tiers) curves.set(name, await get("curve", { tier: name }).catch(() => []));
      isFetching = false;
      draw(study.tiers, [...curves]);
    },
  };
})();
