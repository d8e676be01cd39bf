// A card shows one missed event or false alarm: a spectrogram with axes, and the spans around it.
const eventData = readData("event-data");
const MAX_TIME_TICKS = 5;
const MIN_TICK_SPACING = 0.16; // of the frequency axis
const CHARACTER_PERCENT = 2.2; // of a lane's width
const formatPercent = (fraction) => `${(100 * fraction).toFixed(2)}%`;
const formatSeconds = (seconds) => (seconds < 1 ? `${Math.round(1000 * seconds)}\u00a0ms` : `${Number(seconds.toFixed(2))}\u00a0s`);
const listRoundSteps = (exponents) => exponents.flatMap((exponent) => [1, 2, 5].map((digit) => digit * 10 ** exponent));

// A page that was copied without its audio file falls back to the original files.
let hasExcerptAudio = true;
createElement("audio", { preload: "metadata", src: eventData.audioFile, onerror: () => (hasExcerptAudio = false) });

function createPositioned(tag, className, style, ...children) {
  const node = createElement(tag, { className }, ...children);
  Object.assign(node.style, style);
  return node;
}

function createFrequencyAxis({ nyquist }) {
  const ticks = [];
  let previous = 0;
  for (const hertz of listRoundSteps([1, 2, 3, 4, 5])) {
    const height = Math.log1p((eventData.frequencyWarp * hertz) / nyquist) / Math.log1p(eventData.frequencyWarp);
    if (!(height < 0.9 && height - previous >= MIN_TICK_SPACING)) continue;
    ticks.push(createPositioned("span", "", { bottom: formatPercent(height) }, `${hertz / 1000}`));
    previous = height;
  }
  return createElement("div", { className: "frequency-axis" }, createElement("i", {}, "kHz"), ...ticks);
}

function createTimeAxis({ start, end }) {
  const step = listRoundSteps([-3, -2, -1, 0, 1, 2]).find((size) => size * MAX_TIME_TICKS >= end - start);
  const ticks = [];
  for (let index = Math.ceil((start + 0.04 * (end - start)) / step); index * step <= start + 0.95 * (end - start); index++) {
    const left = formatPercent((index * step - start) / (end - start));
    ticks.push(createPositioned("span", "", { left }, `${Number((index * step).toFixed(3))}`));
  }
  return createElement("div", { className: "time-axis" }, ...ticks);
}

function getSpanStyle(excerpt, start, end) {
  const [left, right] = [start, end].map((time) => Math.min(1, Math.max(0, (time - excerpt.start) / (excerpt.end - excerpt.start))));
  return { left: formatPercent(left), width: formatPercent(right - left) };
}

// A span is [class index, start, end]. Those of other classes are grey.
function createLane(className, excerpt, spans, classIndex) {
  const nodes = spans.map(([label, start, end]) => {
    const name = eventData.classes[label];
    const style = getSpanStyle(excerpt, start, end);
    const hasRoom = parseFloat(style.width) >= CHARACTER_PERCENT * Math.min(name.length, 12);
    const node = createPositioned("span", label === classIndex ? "same-class" : "", style, hasRoom ? name : "");
    node.title = `${name}, ${start} to ${end} s`;
    return node;
  });
  return createElement("div", { className: `lane ${className}` }, ...nodes);
}

// Only a chosen file can be amplified here: Web Audio mutes a linked one, as cross-origin.
let audioContext;
function amplifyChosenFile(audio, gain) {
  audio.addEventListener("play", () => {
    if (audio.isAmplified || !audio.src.startsWith("blob:")) return;
    audioContext ??= new AudioContext();
    audioContext.createMediaElementSource(audio).connect(new GainNode(audioContext, { gain })).connect(audioContext.destination);
    audio.isAmplified = true;
  });
}

function createExcerptPlayer(excerpt, name) {
  const [start, end] = excerpt.played ?? [excerpt.start, excerpt.end];
  const { offset, audio: embedded, spectrogram, file } = excerpt;
  const source = hasExcerptAudio && offset ? { url: eventData.audioFile, start: offset, end: offset + end - start } : { file, start, end };
  const [button, audio] = createPlayer({ ...source, directory: eventData.directory, audio: embedded, spectrogram }, name);
  const { left, width } = getSpanStyle(excerpt, start, end);
  button.style.setProperty("--played-left", left);
  button.style.setProperty("--played-width", width);
  amplifyChosenFile(audio, excerpt.gain ?? 1);
  return [button, audio];
}

// The normalised audio of a long excerpt is only its middle.
function createFullPlayer({ played, file, start, end }, event) {
  if (!played || (played[0] <= event.start && event.end <= played[1])) return [];
  const [button, audio] = createPlayer({ file, directory: eventData.directory, start, end }, `all of ${file}, ${start} to ${end} s`);
  Object.assign(button, { className: "button", textContent: `Play all ${formatSeconds(end - start)}, not normalised` });
  return [createElement("p", {}, button, audio)];
}

function createEventCard(event, classIndex, isMiss) {
  const excerpt = eventData.excerpts[event.excerpt];
  const name = `${excerpt.file}, ${event.start} to ${event.end} s`;
  const [button, audio] = createExcerptPlayer(excerpt, name);
  button.append(createPositioned("span", `event-span ${isMiss ? "annotated" : "detected"}`, getSpanStyle(excerpt, event.start, event.end)));
  const createLabel = (text) => createElement("span", { className: "lane-name" }, text);
  const confidence = event.confidence === null ? "" : `, confidence ${event.confidence.toFixed(2)}`;
  return createElement(
    "div",
    { className: "clip event" },
    createElement(
      "div",
      { className: "event-plot" },
      createFrequencyAxis(excerpt),
      button,
      createLabel("annotated"),
      createLane("annotated", excerpt, event.annotated, classIndex),
      createLabel("detected"),
      createLane("detected", excerpt, event.detected, classIndex),
      createLabel("time (s)"),
      createTimeAxis(excerpt),
    ),
    audio,
    createElement("p", {}, createElement("b", {}, formatSeconds(event.end - event.start) + confidence), `. ${event.remark}`),
    createElement("p", { className: "file" }, name),
    ...createFullPlayer(excerpt, event),
  );
}
