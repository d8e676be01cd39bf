// The choice of system is stored in the browser's history, so that going back restores all of it.
const picker = document.getElementById("system");

function showSystem() {
  for (const node of document.querySelectorAll("[data-system]")) node.hidden = node.dataset.system !== picker.value;
  for (const node of document.querySelectorAll(".selected-system")) node.textContent = picker.value;
  window.drawErrors?.(picker.value); // defined by the section that draws the errors
}

if ([...picker.options].some(({ value }) => value === history.state?.system)) picker.value = history.state.system;
const saveChoice = () => history.replaceState({ system: picker.value }, "");
picker.onchange = () => (saveChoice(), showSystem());
addEventListener("hashchange", saveChoice);
picker.disabled = false;
showSystem();
