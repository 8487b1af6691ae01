// Talking to the server. If a change can't be saved, the page says so and takes no more.

const BACKGROUND = "background";
const GONE = "The page can't reach drm teach. If that was stopped, start it again, and open the new address that it prints.";
// For the classes of a tier in turn. None of these is the key of any command.
const CLASS_KEYS = [..."123456789abeghjklqvy"];

// The latest that the server has said of the study.
let study = null;

class Refusal extends Error {}

async function request(action, parameters, body) {
  const options = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`${action}?${new URLSearchParams(parameters)}`, options).catch(() => {
    throw new Error(GONE);
  });
  if (response.ok) return response;
  throw new (response.status === 400 ? Refusal : Error)(await response.text());
}

const get = (action, parameters = {}) => request(action, parameters).then((response) => response.json());
const post = (action, body) => request(action, {}, body).then((response) => response.json());

function notify(message) {
  byId("notice").textContent = message ?? "";
  byId("notice").hidden = !message;
}

const isStopped = () => byId("stopped").open;

function stopUntilAsked(title, cause) {
  const dialog = byId("stopped");
  dialog.querySelector("h2").textContent = title;
  byId("stop-cause").textContent = cause;
  dialog.showModal();
  // A key that was meant as an answer must not press the button.
  document.activeElement.blur();
  dialog.querySelector("button").onclick = () => dialog.close();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

let saving = Promise.resolve();

// Changes go one at a time. It gives the server's reply, or undefined if the change made no sense.
function save(action, body) {
  const attempt = async () => {
    for (;;) {
      try {
        const reply = await post(action, body);
        notify(null);
        refresh();
        return reply;
      } catch (error) {
        if (error instanceof Refusal) return notify(`That was not saved. ${error.message}`);
        await stopUntilAsked("That was not saved", error.message);
      }
    }
  };
  return (saving = saving.then(attempt));
}

const tierNamed = (name) => study.tiers.find((tier) => tier.name === name);
const classTitle = (label) => (label === BACKGROUND ? "Nothing" : label);

// A tier's classes as she picks them, with "Nothing" last.
function choicesOf(tier) {
  const [idle, ...others] = tier.classes;
  return [...others.map((each, place) => ({ ...each, key: CLASS_KEYS[place] })), { ...idle, key: "0" }];
}

function choiceButtons(tier, pick) {
  return choicesOf(tier).map(({ label, colour, key }) => button([swatch(colour), named(classTitle(label))], key?.toUpperCase(), () => pick(label)));
}

function choiceKeys(tier, pick) {
  return Object.fromEntries(choicesOf(tier).filter(({ key }) => key).map(({ label, key }) => [key, (event) => event.repeat || pick(label)]));
}

// Redraws only when what it shows has changed, so that a poll never takes a button from under the pointer.
function whenChanged(draw) {
  let before;
  return (...shown) => {
    const now = JSON.stringify(shown);
    if (now !== before) draw(...shown);
    before = now;
  };
}
