// Finding the video, and making sure that it is the timeline's own and can be sought in.

const data = JSON.parse(byId("data").textContent), video = byId("video");
const ribbons = new Ribbons(byId("ribbons"), video);
// A video on another branch of the disk has its path in a file beside the page.
const place = window.farVideo ?? data, sources = [...place.sources];
// Sound can go on a little after the picture.
const LENGTH_TOLERANCE = 2;
let chosenFile = null;

function load(source) {
  video.hidden = !source;
  byId("unplayable").hidden = Boolean(source);
  byId("wrong").hidden = true;
  if (source) video.src = source;
  else video.pause();
}

function showCommand() {
  const quoted = navigator.platform.startsWith("Win") ? (word) => `"${word}"` : (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const typed = byId("way").value.trim().replace(/^(["'])(.*)\1$/, "$2").replace(/^-/, "./-");
  const input = place.frames ? `${typed.replace(/[\\*?[\]{}]/g, "\\$&")}/*${place.frames}` : typed;
  const words = ["ffmpeg", ...place.reading, "-i", input, ...place.writing];
  byId("command").textContent = words.map((word) => (/^[\w./:=+-]+$/.test(word) ? word : quoted(word))).join(" ");
}

function warnIfAnother() {
  const isOtherLength = Number.isFinite(video.duration) && Math.abs(video.duration - data.seconds) > LENGTH_TOLERANCE;
  const stem = (name) => name.normalize().replace(/\.[^.]*$/, "");
  const isOtherName = chosenFile && ![data.name, place.writing.at(-1).slice(2)].map(stem).includes(stem(chosenFile.name));
  const reason = isOtherLength
    ? [`This video lasts ${clock(video.duration)}, and the timeline ${clock(data.seconds)}`]
    : ["You chose ", named(chosenFile?.name ?? ""), ", and the timeline is of ", named(data.name)];
  byId("reason").replaceChildren(...reason, ". If it is another recording, the ribbons don't belong to it.");
  byId("wrong").hidden = !(isOtherLength || isOtherName);
}

// A server that can't send part of a file lets a video play only from its start.
async function fetchWhole() {
  const source = video.src;
  video.hidden = true;
  video.removeAttribute("src");
  video.load();
  byId("fetching").hidden = false;
  const whole = await fetch(source).then((response) => response.blob()).catch(() => null);
  byId("fetching").hidden = true;
  load(whole ? URL.createObjectURL(whole) : sources.shift());
}

video.onerror = () => load(sources.shift());
video.onloadedmetadata = () => {
  // With a picture that it can't decode, a browser may still play the sound.
  if (!video.videoWidth) return load(sources.shift());
  const canSeek = video.seekable.length && video.seekable.end(0) > 0;
  if (!canSeek && video.src.startsWith("http")) return fetchWhole();
  video.currentTime = ribbons.now;
  warnIfAnother();
};
for (const input of document.querySelectorAll("input[type=file]")) {
  input.onchange = () => (chosenFile = input.files[0]) && load(URL.createObjectURL(chosenFile));
}
byId("way").value = place.link;
byId("way").oninput = showCommand;
byId("beside").onclick = () => {
  byId("way").value = `./${data.name}`;
  showCommand();
};

onKeys(() => ({ ...ribbons.keys, 0: ribbons.keys.w }));
showCommand();
ribbons.open(data, data.own);
load(sources.shift());
