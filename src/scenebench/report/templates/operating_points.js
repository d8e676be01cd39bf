addEventListener("DOMContentLoaded", () => {
  const curvesBySystem = readData("operating-data");
  const [systemPicker, classPicker, container] = ["system", "operating-class", "operating-point"].map((id) => document.getElementById(id));
  const getCurves = () => (Object.hasOwn(curvesBySystem, systemPicker.value) ? curvesBySystem[systemPicker.value] : []);

  function showCurve() {
    const curve = getCurves()[classPicker.selectedIndex];
    container.replaceChildren(curve ? createOperatingCurve(curve) : createElement("p", { className: "note" }, "This system gives no probabilities."));
  }

  function showClasses() {
    const selected = classPicker.value;
    classPicker.replaceChildren(...getCurves().map(({ name }) => new Option(name, name, false, name === selected)));
    document.getElementById("operating-class-picker").hidden = !getCurves().length;
    showCurve();
  }

  systemPicker.addEventListener("change", showClasses);
  classPicker.onchange = showCurve;
  showClasses();
});
