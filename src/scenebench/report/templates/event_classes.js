// The class table. Its rows are in the markup, so that they show without scripts.
{
  const table = document.getElementById("event-classes");
  const [search, status, sortMenu, moreButton] = ["class-search", "class-status", "class-sort", "more-classes"].map((id) => document.getElementById(id));
  const headers = [...table.tHead.rows[0].cells];
  const detailCell = createElement("td", { colSpan: headers.length });
  const detailRow = createElement("tr", { id: "class-detail" }, detailCell);
  const collator = new Intl.Collator("en", { numeric: true });
  const foldText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const INITIAL_ROW_COUNT = 20;
  let rowLimit = INITIAL_ROW_COUNT;
  let sortColumn = headers.findIndex((header) => header.hasAttribute("aria-sort"));
  let sortSign = -1;
  let system = eventData.defaultSystem;
  let openClass = null;

  // An undefined value, such as the precision of no detections, sorts last in both directions.
  function compareRows(first, second) {
    const [a, b] = [first, second].map((row) => row.cells[sortColumn].dataset.value);
    if (a === "" || b === "") return (a === "") - (b === "");
    return sortSign * (sortColumn ? a - b : collator.compare(a, b));
  }

  function updateRows() {
    const body = [...table.tBodies].find(({ dataset }) => dataset.system === system);
    detailRow.remove();
    const rows = [...body.rows].sort(compareRows);
    const matches = rows.filter(({ cells, dataset }) => foldText(cells[0].dataset.value).includes(foldText(search.value.trim())) && [dataset.status, ""].includes(status.value));
    const visible = new Set(matches.slice(0, rowLimit));
    for (const row of rows) {
      row.hidden = !visible.has(row);
      const isOpen = Number(row.dataset.class) === openClass && !row.hidden;
      row.querySelector("button").setAttribute("aria-expanded", isOpen);
      body.append(row, ...(isOpen ? [detailRow] : []));
    }
    headers.forEach((header, index) => (index === sortColumn ? header.setAttribute("aria-sort", sortSign > 0 ? "ascending" : "descending") : header.removeAttribute("aria-sort")));
    sortMenu.value = `${sortColumn} ${sortSign}`;
    moreButton.hidden = visible.size === matches.length;
    moreButton.textContent = `Show all ${matches.length} classes`;
    document.getElementById("no-classes").hidden = matches.length > 0;
  }

  function createErrorList({ count, events }, isMiss) {
    const container = createElement("div", { id: isMiss ? "misses" : "false-alarms" });
    const heading = createElement("h4", {}, formatCount(count, isMiss ? "missed event" : "false alarm"));
    if (events.length) showClips(container, events, (event) => createEventCard(event, openClass, isMiss), "clips events");
    if (events.length === count) return [heading, container];
    return [heading, createElement("p", { className: "note" }, `This page has ${events.length || "none"} of them. The Raven table has all.`), container];
  }

  // The section on thresholds, later in the page, supplies the curves and their widget.
  function createCurvePanel() {
    const curves = document.getElementById("operating-data") ? readData("operating-data") : {};
    const curve = Object.hasOwn(curves, system) && curves[system].find(({ name }) => name === eventData.classes[openClass]);
    return curve ? [createElement("details", {}, createElement("summary", {}, "Choose a threshold"), createOperatingCurve(curve))] : [];
  }

  function updateDetail() {
    const view = eventData.systems[system][openClass];
    detailCell.replaceChildren(...(view ? [...createCurvePanel(), ...createErrorList(view.misses, true), ...createErrorList(view.falseAlarms, false)] : []));
  }

  table.addEventListener("click", ({ target }) => {
    const [header, row] = [target.closest("thead th"), target.closest("tr[data-class]")];
    if (header) {
      sortSign = header.cellIndex === sortColumn ? -sortSign : header.cellIndex ? -1 : 1;
      sortColumn = header.cellIndex;
      updateRows();
    } else if (row) {
      openClass = openClass === Number(row.dataset.class) ? null : Number(row.dataset.class);
      updateDetail();
      updateRows();
      row.querySelector("button").focus();
    }
  });
  sortMenu.onchange = () => (([sortColumn, sortSign] = sortMenu.value.split(" ").map(Number)), updateRows());
  search.oninput = status.onchange = updateRows;
  moreButton.onclick = () => ((rowLimit = Infinity), updateRows());
  addEventListener("beforeprint", moreButton.onclick);
  addEventListener("pageshow", updateRows); // the browser may have restored the search text
  document.getElementById("class-controls").hidden = false;
  window.drawErrors = (name) => ((system = name), updateDetail(), updateRows());
}
