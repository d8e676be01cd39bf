// There is deliberately no button to accept all suggestions: each label is decided separately.
{
  const review = readData("review-data");
  const [saveButton, tally] = ["save-labels", "tally"].map((id) => document.getElementById(id));
  const EXCLUDE = "\n"; // no label can equal this
  const escapedLabels = new Map(review.escapedLabels);
  const listedClips = new Set(review.issues.map(({ clip }) => clip));
  // Each clip has its own storage key, so that concurrent tabs cannot overwrite other decisions.
  const keyPrefix = `scenebench review ${review.fingerprint} `;
  const decisions = new Map(); // from clip index to label, for the listed clips only
  const menuUpdaters = [];
  let unlistedCount = 0;
  let hasStorage = true;

  // Some browsers give local files no storage. Decisions are then kept in memory.
  function useStorage(action) {
    try {
      if (hasStorage) action(localStorage);
    } catch {
      hasStorage = false;
    }
  }

  function loadDecisions() {
    useStorage((storage) => {
      const keys = Object.keys(storage).filter((key) => key.startsWith(keyPrefix));
      decisions.clear();
      for (const key of keys) {
        const clip = Number(key.slice(keyPrefix.length));
        if (listedClips.has(clip)) decisions.set(clip, storage.getItem(key));
      }
      unlistedCount = keys.length - decisions.size;
    });
    menuUpdaters.forEach((updateMenu) => updateMenu());
    const changedCount = [...decisions.keys()].filter(isChanged).length;
    tally.textContent = `${decisions.size} of ${listedClips.size} decided, ${changedCount} changed`;
    if (unlistedCount) tally.append(`. Not included: ${formatCount(unlistedCount, "decision")} about clips that only another page lists.`);
    if (!hasStorage) tally.append(". This browser cannot store them, so download the table before you leave.");
  }

  function isChanged(clip) {
    return decisions.has(clip) && decisions.get(clip) !== playlist.clips[clip].label;
  }

  function saveDecision(clip, label) {
    if (label === undefined) decisions.delete(clip);
    else decisions.set(clip, label);
    useStorage((storage) => (label === undefined ? storage.removeItem(keyPrefix + clip) : storage.setItem(keyPrefix + clip, label)));
    loadDecisions();
  }

  function createReviewCard({ clip, suggested, percent }) {
    const { label, file } = playlist.clips[clip];
    const formatLabel = (text) => text || "no label";
    const menu = createElement("select", { ariaLabel: `The label of ${file}` });
    let values;
    const updateMenu = () => {
      // Another study's page may have stored a label that this page does not suggest.
      values = [...new Set([undefined, label, suggested, ...review.classes, EXCLUDE, decisions.get(clip)])];
      const fixedTexts = new Map([
        [undefined, "Listen, then decide"],
        [label, `Keep ${formatLabel(label)}`],
        [EXCLUDE, "Leave the clip out"],
      ]);
      const texts = values.map((value) => fixedTexts.get(value) ?? `Change to ${formatLabel(value)}`);
      if (menu.length !== texts.length) menu.replaceChildren(...texts.map((text) => new Option(text)));
      menu.selectedIndex = values.indexOf(decisions.get(clip));
    };
    menuUpdaters.push(updateMenu);
    updateMenu();
    menu.onchange = () => saveDecision(clip, values[menu.selectedIndex]);
    return createCard({ clip, remark: `Predicted as ${formatLabel(suggested)} (${percent}\u00a0%).` }, menu);
  }

  // An unlisted label is a list of classes, which needs escaping if its first class does.
  function escapeLabel(label) {
    const first = label.split("; ")[0];
    return escapedLabels.get(label) ?? (escapedLabels.get(first) ?? first) + label.slice(first.length);
  }

  async function buildCorrectedCsv() {
    const bytes = Uint8Array.from(atob(review.table), (character) => character.charCodeAt(0));
    const columns = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
    loadDecisions();
    const rows = columns[0].flatMap((_, index) => {
      const [clip, row] = [review.rows?.[index] ?? index, columns.map((column) => column[index])];
      if (!isChanged(clip)) return [[...row, ""]];
      if (decisions.get(clip) === EXCLUDE) return [];
      return [[...row.with(1, escapeLabel(decisions.get(clip))), row[1] || "(no label)"]];
    });
    const quoteCell = (cell) => (/[",;\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
    const lines = [review.header, ...rows].map((row) => row.map(quoteCell).join(","));
    return new Blob([lines.join("\n"), "\n"], { type: "text/csv" });
  }

  saveButton.onclick = async () => createElement("a", { download: "corrected.csv", href: URL.createObjectURL(await buildCorrectedCsv()) }).click();
  for (const event of ["storage", "focus", "pageshow"]) addEventListener(event, loadDecisions);
  loadDecisions();
  showClips(document.getElementById("questions"), review.issues, createReviewCard);
}
