// The one button that writes everything, and what it wrote.

const resultsView = (() => {
  function totalsTable([tier, totals]) {
    const share = (value) => `${(100 * value).toFixed(1)}%`;
    const row = (cell, ...values) => element("tr", {}, ...values.map((value) => element(cell, {}, value)));
    const rows = Object.entries(totals).map(([label, { corrected, guessed }]) => row("td", named(classTitle(label)), share(guessed), share(corrected.value), `${share(corrected.low)} to ${share(corrected.high)}`));
    return element(
      "div", { className: "card" },
      element("h3", {}, "Each class's share of the time", ...(study.tiers.length > 1 ? [", on ", named(tier)] : [])),
      element("p", { className: "faint" }, "A model can call a class too often or too seldom. The corrected share allows for the errors that your random answers show."),
      element("table", {}, row("th", "Class", "As guessed", "Corrected", "95% interval"), ...rows),
    );
  }

  const draw = whenChanged((written, error) => {
    const place = (title, path) => [element("dt", {}, title), element("dd", {}, element("code", {}, path))];
    const places = written && element(
      "dl", {},
      ...place(`Timelines of ${counted(written.recordings, "recording")}, each with a page to review it`, written.timelines),
      ...place("Tables for R, Python or Excel", written.tables),
      ...place("Your own labels, as a CSV and as ELAN files", written.answers),
      ...place("The model, with its report", written.run),
    );
    const warnings = [error, ...(written?.problems ?? [])].filter(Boolean).map((text) => element("p", { className: "warning" }, text));
    byId("written").replaceChildren(...warnings, ...(written ? [element("div", { className: "card" }, places), ...Object.entries(written.totals).map(totalsTable)] : []));
  });

  byId("write").onclick = () => save("write", null);

  return {
    keys: () => ({}),
    update() {
      const { is_running: isRunning, written } = study.writing;
      byId("write").disabled = isRunning || !study.has_model;
      let state = study.has_model ? "" : "There is no model yet. It needs answers of two kinds.";
      if (isRunning) state = study.is_analysing ? "Waiting for the last videos to be analysed…" : "Training and writing. This can take some minutes…";
      byId("writing").textContent = state;
      draw(written, study.errors.writing);
    },
  };
})();
