const { systems } = readData("class-data");
const tiles = document.getElementById("tiles");
const errorList = createElement("div", { id: "class-errors" });

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Recall runs to the right and precision upwards, both from 0 to 100.
function drawCurve({ curve, point: [recall, precision], chance }) {
  const steps = (curve ?? []).map(([x, y], index) => `${index ? "V" : "M0 "}${100 - y}H${x}`).join("");
  const createLabel = (x, y, text, attributes = {}) => createSvgElement("text", { x, y, ...attributes }, text);
  return createSvgElement(
    "svg",
    { viewBox: "-12 -5 118 118", "aria-hidden": true },
    createSvgElement("path", { class: "frame", d: "M0 0H100V100H0Z" }),
    ...(steps ? [createSvgElement("path", { class: "area", d: `${steps}V100H0Z` }), createSvgElement("path", { class: "line", d: steps })] : []),
    createSvgElement("path", { class: "chance", d: `M0 ${100 - chance}H100` }),
    ...(precision === null ? [] : [createSvgElement("circle", { cx: recall, cy: 100 - precision, r: 3.5 })]),
    createLabel(50, 111, "recall →"),
    createLabel(-50, -4, "precision →", { transform: "rotate(-90)" }),
  );
}

function showClassErrors(tile, { name, counts, clips }) {
  tiles.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", "false");
  tile.setAttribute("aria-pressed", "true");
  const lists = ["missed clip", "false alarm"].map((noun, index) => {
    const shown = clips[index].length < counts[index] ? `, of which ${clips[index].length} can be played here` : "";
    const container = createElement("div", { id: index ? "false-alarms" : "misses" });
    if (counts[index]) showClips(container, clips[index]);
    return [createElement("h4", {}, `${name}: ${formatCount(counts[index], noun)}${shown}`), container];
  });
  errorList.replaceChildren(...lists.flat());
  tile.after(errorList);
  tile.scrollIntoView({ block: "nearest" });
}

function drawErrors(system) {
  const buttons = systems[system].map((view) => {
    const area = view.area === null ? "" : `${view.area.toFixed(0)}\u00a0%`;
    const tile = createElement(
      "button",
      { className: "tile", onclick: () => showClassErrors(tile, view) },
      createElement("span", { className: "title" }, createElement("b", {}, view.name), createElement("span", {}, area)),
      drawCurve(view),
      createElement("span", { className: "note" }, `${view.counts[0].toLocaleString("en")} missed, ${formatCount(view.counts[1], "false alarm")}`),
    );
    return tile;
  });
  tiles.replaceChildren(...buttons);
}
