// Pointing at a gang, or at one of its nodes, lights the whole gang. A click keeps it lit.
let kept = null;

function gangAt(event) {
  return event.target.closest("[data-gangs]")?.dataset.gangs.split(" ")[0] ?? null;
}

function light(gang) {
  for (const element of document.querySelectorAll(".lit")) element.classList.remove("lit");
  for (const element of document.querySelectorAll(`[data-gangs~="${gang}"]`)) {
    element.classList.add("lit");
  }
  document.body.classList.toggle("seeking", gang !== null && gang === kept);
}

for (const type of ["mouseover", "focusin"]) {
  document.body.addEventListener(type, (event) => light(kept ?? gangAt(event)));
}

function keep(event) {
  const gang = gangAt(event);
  kept = gang === kept ? null : gang;
  light(kept);
  const other = event.target.closest(".tiles") ? "aside" : ".tiles";
  document.querySelector(`${other} .lit`)?.scrollIntoView({ block: "nearest" });
}

document.body.addEventListener("click", keep);
document.body.addEventListener("keydown", (event) => event.key === "Enter" && keep(event));
