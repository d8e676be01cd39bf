// One class's curve, with a readout and a `predict` command for the selected threshold.
// A point is [threshold, sensitivity, specificity, precision] and, for events, false alarms per hour.
// An undefined rate is null. `command` is the text before and after the threshold, or null.
function createOperatingCurve({ name, points, savedIndex, savedThreshold, counted, command }) {
  const [LEFT, TOP, WIDTH, HEIGHT] = [44, 10, 340, 200];
  const [toX, toY] = [(percent) => LEFT + (WIDTH * percent) / 100, (percent) => TOP + HEIGHT * (1 - percent / 100)];
  function createShape(tag, attributes, ...children) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    node.append(...children);
    return node;
  }
  const hasColumn = (column) => points.some((point) => point[column] != null);
  const series = [["specificity", 2], ["precision", 3]].filter(([, column]) => hasColumn(column));
  const axes = [0, 20, 40, 60, 80, 100].flatMap((tick) => [
    createShape("path", { class: "grid", d: `M${toX(tick)} ${TOP}v${HEIGHT}M${LEFT} ${toY(tick)}h${WIDTH}` }),
    createShape("text", { x: toX(tick), y: toY(0) + 14 }, tick),
    createShape("text", { x: LEFT - 13, y: toY(tick) + 4 }, tick),
  ]);
  const lines = series.map(([rate, column]) => {
    const vertices = points.filter((point) => point[column] !== null).map((point) => `${toX(point[1])},${toY(point[column])}`);
    return createShape("polyline", { class: rate, points: vertices.join(" ") });
  });
  const cursor = createShape("path", { class: "cursor" });
  const markers = series.map(([rate]) => createShape("circle", { class: rate, r: 4 }));
  const yTitle = series.map(([rate]) => rate).join(" and ");
  const chart = createShape(
    "svg",
    { viewBox: "0 0 400 244", role: "img", "aria-label": `${yTitle} against sensitivity for ${name}` },
    ...axes,
    createShape("text", { x: toX(50), y: toY(0) + 30 }, "sensitivity, or recall (%)"),
    createShape("text", { x: -toY(50), y: 11, transform: "rotate(-90)" }, `${yTitle} (%)`),
    createShape("path", { class: "saved", d: `M${toX(points[savedIndex][1])} ${TOP}v${HEIGHT}` }),
    ...lines,
    cursor,
    ...markers,
  );

  const slider = createElement("input", { type: "range", min: 0, max: points.length - 1, ariaLabel: `Threshold for ${name}` });
  const fields = ["Threshold", "Sensitivity", "Specificity", "Precision", "False alarms per hour"]
    .map((title, column) => ({ title, column, value: createElement("dd", { className: title.toLowerCase().replaceAll(" ", "-") }) }))
    .filter(({ column }) => hasColumn(column));
  const readout = createElement("dl", {}, ...fields.map(({ title, value }) => createElement("div", {}, createElement("dt", {}, title), value)));
  const commandText = createElement("code", { className: "command" });
  const copyButton = createElement("button", { className: "button", onclick: copyCommand });

  async function copyCommand() {
    getSelection().selectAllChildren(commandText);
    try {
      await navigator.clipboard.writeText(commandText.textContent);
      copyButton.textContent = "Copied";
    } catch {
      copyButton.textContent = "Selected: press Ctrl+C";
    }
  }

  function selectPoint(index) {
    const point = points[index];
    slider.value = index;
    slider.setAttribute("aria-valuetext", `threshold ${point[0]}, sensitivity ${point[1]} %`);
    cursor.setAttribute("d", `M${toX(point[1])} ${TOP}v${HEIGHT}`);
    series.forEach(([, column], number) => {
      markers[number].setAttribute("transform", `translate(${toX(point[1])} ${toY(point[column] ?? 0)})`);
      markers[number].setAttribute("visibility", point[column] === null ? "hidden" : "visible");
    });
    for (const { column, value } of fields) {
      if (!column) value.textContent = `${point[0]}${point[0] === savedThreshold ? " (saved)" : ""}`;
      else value.textContent = point[column] === null ? "undefined" : `${point[column].toFixed(1)}${column < 4 ? "\u00a0%" : ""}`;
    }
    commandText.textContent = command?.join(point[0]) ?? "";
    copyButton.textContent = "Copy the command";
  }

  let isPinned = false;
  function followPointer(event) {
    if (isPinned && !event.buttons) return;
    const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    const distances = points.map((point) => Math.abs(toX(point[1]) - x));
    selectPoint(distances.indexOf(Math.min(...distances)));
  }
  chart.onpointermove = followPointer;
  chart.onpointerdown = (event) => ((isPinned = true), followPointer(event));
  slider.oninput = () => ((isPinned = true), selectPoint(slider.valueAsNumber));
  selectPoint(savedIndex);

  const note = `Out-of-fold rates on ${counted}. The dashed line is the saved threshold. A point that you pick because it looks good may do a little worse on new audio.`;
  return createElement(
    "div",
    { className: "operating-curve" },
    createElement("div", {}, chart, slider),
    readout,
    createElement("p", { className: "note" }, note),
    ...(command ? [createElement("p", {}, commandText, copyButton)] : []),
  );
}
