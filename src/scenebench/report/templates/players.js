// Users' text enters the page only as text nodes and attributes, never as markup.
const readData = (id) => JSON.parse(document.getElementById(id).textContent);
const playlist = readData("playlist");
const PAGE_SIZE = 12;
const chosenFiles = new Map(); // by base name, once the reader has chosen the audio directory

function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function getSourceUrl({ audio, url, file, root, directory = playlist.roots[root] }) {
  if (audio ?? url) return audio ?? url;
  const hasPathSuffix = (path, end) => `/${path}`.endsWith(`/${end}`);
  const chosen = chosenFiles
    .get(file.split("/").pop())
    ?.find(({ webkitRelativePath: path }) => hasPathSuffix(path, file) || hasPathSuffix(file, path));
  if (chosen) return URL.createObjectURL(chosen);
  const path = file.split("/").map(encodeURIComponent).join("/");
  return file.startsWith("/") ? path : `${directory}/${path}`.replace(/^\//, "");
}

// A clip may be a segment of a long file, so the browser's own controls would mislead.
function createPlayer(clip, name) {
  const [start, end] = clip.audio ? [0, Infinity] : [clip.start ?? 0, clip.end ?? Infinity];
  const audio = createElement("audio", { preload: "metadata" });
  const spectrogram = clip.spectrogram ? [createElement("img", { src: clip.spectrogram, alt: "" })] : [];
  const button = createElement("button", { className: "play", ariaLabel: `Play ${name}` }, ...spectrogram);
  const updateProgress = () => {
    const progress = (audio.currentTime - start) / (Math.min(end, audio.duration) - start);
    button.style.setProperty("--played", audio.paused ? 0 : progress || 0);
    if (progress >= 1) audio.pause();
  };
  const animate = () => (updateProgress(), audio.paused || requestAnimationFrame(animate));
  const rewind = () => (audio.currentTime = start);
  audio.onplay = () => {
    document.querySelectorAll("audio").forEach((other) => other === audio || other.pause());
    button.ariaPressed = true;
    animate();
  };
  audio.onpause = () => ((button.ariaPressed = false), rewind());
  audio.ontimeupdate = updateProgress; // a hidden tab gets no animation frames
  audio.onloadedmetadata = rewind;
  audio.onerror = () => {
    button.disabled = !audio.readyState; // other errors, such as having no speakers, may be temporary
    if (button.disabled) showMissingAudioNotice(button.closest(".players"));
  };
  audio.reload = () => ((button.disabled = false), (audio.src = getSourceUrl(clip)));
  audio.reload();
  // Pausing a clip that is still loading rejects `play`, and `onerror` reports real failures.
  button.onclick = () => (audio.paused ? audio.play().catch(() => {}) : audio.pause());
  return [button, audio];
}

function showMissingAudioNotice(players) {
  if (!players || players.querySelector(".no-audio")) return;
  players.prepend(document.getElementById("no-audio").content.cloneNode(true));
  players.querySelector(".no-audio input").onchange = ({ target }) => {
    for (const [name, files] of Map.groupBy(target.files, (file) => file.name)) chosenFiles.set(name, files);
    document.querySelectorAll(".no-audio").forEach((message) => message.remove());
    document.querySelectorAll("audio").forEach((audio) => audio.reload());
  };
}

// An item is a clip index, or {clip, remark}.
function createCard(item, ...controls) {
  const clip = playlist.clips[item.clip ?? item];
  const roundSeconds = (time) => Number(time.toFixed(2));
  const span = "end" in clip ? `, ${roundSeconds(clip.start ?? 0)} to ${roundSeconds(clip.end)} s` : `, from ${clip.start} s`;
  const name = clip.file + ("start" in clip || "end" in clip ? span : "");
  const label = clip.label ? ["Labelled ", createElement("b", {}, clip.label), ". "] : ["No label. "];
  return createElement(
    "div",
    { className: "clip" },
    ...createPlayer(clip, name),
    createElement("p", {}, ...label, item.remark ?? ""),
    createElement("p", { className: "file" }, name),
    ...controls,
  );
}

function showClips(container, items, createItem = (item) => createCard(item), className = "clips") {
  const [list, moreButton] = [createElement("div", { className }), createElement("button", { className: "button more" })];
  moreButton.onclick = () => {
    list.append(...items.slice(list.children.length, list.children.length + PAGE_SIZE).map(createItem));
    moreButton.textContent = `Show more (${(items.length - list.children.length).toLocaleString("en")} left)`;
    moreButton.hidden = list.children.length === items.length;
  };
  container.classList.add("players");
  container.replaceChildren(list, moreButton);
  moreButton.onclick();
}

// Players are created only when their list is opened, since each one loads its file.
function attachPlayers(container) {
  const { clips, sets } = container.dataset;
  const createSet = (set) => createElement("div", { className: "set" }, ...set.map((clip) => createCard(clip)));
  const createPlayers = () => (clips ? showClips(container, JSON.parse(clips)) : showClips(container, JSON.parse(sets), createSet, "sets"));
  const collapsed = container.closest("details");
  if (!collapsed || collapsed.open) createPlayers();
  else collapsed.addEventListener("toggle", createPlayers, { once: true });
}

addEventListener("DOMContentLoaded", () => document.querySelectorAll("[data-clips], [data-sets]").forEach(attachPlayers));

addEventListener("beforeprint", () => {
  const collapsed = document.querySelectorAll("details:not([open], .listen)");
  collapsed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => collapsed.forEach((details) => (details.open = false)), { once: true });
});
