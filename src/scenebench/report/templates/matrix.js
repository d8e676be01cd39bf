const { classes, labels, sizes, shown, systems } = readData("matrix-data");
const [matrix, frequentErrors, chosen, clips] = ["matrix", "frequent-errors", "chosen", "clips"].map((id) =>
  document.getElementById(id),
);
const ARROW_KEY_OFFSETS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function createCell([actual, predicted, count, examples], maxFraction) {
  const title = `${classes[actual]} ${actual === predicted ? "classified correctly" : `predicted as ${classes[predicted]}`}: ${formatCount(count, "clip")}`;
  const countText = count >= 1000 ? `${Math.round(count / 1000)}k` : count || "";
  const button = createElement("button", { title, ariaLabel: title, tabIndex: -1 }, countText);
  const fraction = count / sizes[actual];
  if (count && actual === predicted) button.style.background = `hsl(203 60% ${96 - 12 * fraction}%)`;
  else if (count) {
    const lightness = 84 - 46 * Math.sqrt(fraction / maxFraction) ** 3;
    Object.assign(button.style, { background: `hsl(24 95% ${lightness}%)`, color: lightness < 43 ? "white" : "" });
  }
  button.onclick = () => {
    matrix.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", "false");
    button.setAttribute("aria-pressed", "true");
    chosen.textContent = title + (examples.length < count ? `, of which ${examples.length} can be played here` : "");
    showClips(clips, examples);
    clips.scrollIntoView({ block: "nearest" });
  };
  return button;
}

function drawErrors(system) {
  const nonzeroCells = new Map(systems[system].map((cell) => [`${cell[0]} ${cell[1]}`, cell]));
  const errors = systems[system].filter(([actual, predicted]) => actual !== predicted);
  const maxFraction = Math.max(...errors.map(([actual, , count]) => count / sizes[actual]));
  const getName = (scope, index) => (scope === "row" && classes[index].length <= 60 ? classes[index] : labels[index]); // rows can wrap
  const createHeader = (scope, index) => createElement("th", { scope, title: classes[index] }, createElement("span", {}, getName(scope, index)));
  const rows = shown.map((actual) => {
    const cells = shown.map((predicted) => createCell(nonzeroCells.get(`${actual} ${predicted}`) ?? [actual, predicted, 0, []], maxFraction));
    return createElement("tr", {}, createHeader("row", actual), ...cells.map((button) => createElement("td", {}, button)));
  });
  matrix.style.setProperty("--classes", shown.length);
  matrix.replaceChildren(createElement("tr", {}, createElement("td"), ...shown.map((index) => createHeader("col", index))), ...rows);
  matrix.querySelector("button").tabIndex = 0;
  const shortcuts = errors.slice(0, 4).map(([actual, predicted, count]) => {
    const onclick = rows[shown.indexOf(actual)].cells[shown.indexOf(predicted) + 1].firstChild.onclick;
    return createElement("button", { className: "button", onclick }, `${labels[actual]} → ${labels[predicted]} (${count})`);
  });
  frequentErrors.replaceChildren(shortcuts.length ? "Play the most frequent errors" : "", ...shortcuts);
  chosen.textContent = "";
  clips.replaceChildren();
}

// Roving tabindex: the matrix is one tab stop, and the arrow keys move the focus within it.
matrix.addEventListener("focusin", ({ target }) => {
  matrix.querySelector("[tabindex='0']").tabIndex = -1;
  target.tabIndex = 0;
});
matrix.addEventListener("keydown", (event) => {
  if (!(event.key in ARROW_KEY_OFFSETS)) return;
  event.preventDefault();
  const [rowStep, columnStep] = ARROW_KEY_OFFSETS[event.key];
  const currentCell = event.target.parentElement;
  matrix.rows[currentCell.parentElement.rowIndex + rowStep]?.cells[currentCell.cellIndex + columnStep]?.querySelector("button")?.focus();
});
