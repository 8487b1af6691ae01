// Naming, renaming and merging classes and tiers.

const classesView = (() => {
  const split = (text) => text.split(/[,;，、\n]/).map((name) => name.trim()).filter(Boolean);
  let lastChange = null;

  async function rename(tier, old, name) {
    const id = await save("name", { tier, old, names: [name] });
    if (id) lastChange = { id, old, name };
    else drawCards();
  }

  function classRow(tier, { label, colour, answers, spans }) {
    const input = element("input", { type: "text", value: label, maxLength: 100, ariaLabel: `The name of ${label}` });
    input.onchange = () => rename(tier.name, label, input.value);
    const others = choicesOf(tier).filter((each) => each.label !== label);
    const title = (each) => (each.idle ? (answers || spans ? "Nothing" : "Nothing (remove it)") : each.label);
    const merge = element("select", { ariaLabel: `Merge ${label} into` }, new Option("Merge into…", ""), ...others.map((each) => new Option(title(each), each.label)));
    merge.onchange = () => rename(tier.name, label, merge.value);
    const counts = [counted(answers, "answer"), ...(spans ? [counted(spans, "span")] : [])].join(", ");
    return element("div", { className: "class-row" }, swatch(colour), input, element("span", { className: "faint" }, counts), merge);
  }

  function card(tier, isAlone) {
    const input = element("input", { type: "text", name: "names", required: true, ariaLabel: "New classes" });
    input.placeholder = tier.classes.length ? "Another class" : "Your classes, with commas between them";
    const form = element("form", {}, input, element("button", {}, "Add"));
    form.onsubmit = (event) => {
      event.preventDefault();
      save("name", { tier: tier.name, names: split(input.value) });
      form.reset();
    };
    const rows = tier.classes.slice(1).map((each) => classRow(tier, each));
    return element("div", { className: "card" }, !isAlone && element("h3", {}, named(tier.name)), ...rows, form);
  }

  function drawCards() {
    const holder = byId("tier-cards"), forms = () => [...holder.querySelectorAll("form input")];
    const typing = forms().indexOf(document.activeElement), typed = document.activeElement.value;
    const tiers = study.tiers.length ? study.tiers : [{ name: "", classes: [] }];
    holder.replaceChildren(...tiers.map((tier) => card(tier, tiers.length === 1)));
    if (lastChange) {
      const { id, old, name } = lastChange;
      const undo = button("Undo", "", () => {
        lastChange = null;
        save("undo", id);
      });
      holder.append(element("p", { className: "faint" }, named(old), " is now ", named(classTitle(name)), ". ", undo));
    }
    const input = forms()[study.tiers.length ? typing : 0];
    if (input) Object.assign(input, { value: typing < 0 ? "" : typed }).focus();
  }
  const drawIfChanged = whenChanged(drawCards);

  const tierForm = byId("new-tier").querySelector("form");
  tierForm.onsubmit = async (event) => {
    event.preventDefault();
    const { tier, names } = Object.fromEntries(new FormData(tierForm));
    if ((await save("name", { tier, names: split(names) })) !== undefined) tierForm.reset();
  };
  byId("begin").onclick = () => (location.hash = "questions");

  return {
    keys: () => ({}),
    update() {
      drawIfChanged(study.tiers.map(({ name, classes }) => [name, classes]), lastChange);
      byId("begin").disabled = !study.tiers.length;
    },
  };
})();
