// What both pages use: making elements, writing times, and reading keys.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Strings among the children become text, so no name is ever read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

const named = (name) => element("bdi", { title: name }, name);

function swatch(colour) {
  const made = element("i", { className: "swatch" });
  made.style.background = colour;
  return made;
}

function button(children, key, action, title = "") {
  const made = element("button", { type: "button", title }, ...[children].flat(), key && " ", key && element("kbd", {}, key));
  made.onclick = (event) => {
    if (event.detail) made.blur();  // After a click, Space should play, and not press it again.
    action(event);
  };
  return made;
}

function clock(seconds, digits = 1, withHours = seconds >= 3600) {
  const rounded = Number(seconds.toFixed(digits));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  if (!withHours) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

// `actions` gives an object with a function for each key, in lower case.
function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches?.("input[type=text], textarea, select");
    const isTheirs = [" ", "Enter"].includes(event.key) && event.target.matches?.("button, a, input, summary");
    if (isTyping || isTheirs || event.ctrlKey || event.metaKey || event.altKey) return;
    // Where a key has another letter or sign, as in Russian or French, it goes by its place.
    const isLatin = /^[a-z]$/i.test(event.key);
    const place = isLatin ? "" : /^(?:Key|Digit|Numpad)(.)$/.exec(event.code)?.[1].toLowerCase();
    const known = actions(), action = known[event.key.toLowerCase()] ?? known[place];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action(event);
  }, { capture: true });
}
