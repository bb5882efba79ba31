// The selection of a list's rows. The listeners are on the document, because a live search replaces the list.

import { selectAll } from "./dom.js";

export function enableSelection() {
  document.addEventListener("change", ({ target }) => {
    const form = target.closest("form.bulk");
    if (!form || target.type !== "checkbox") return;
    const { all } = form.elements;
    const rowBoxes = selectAll(".rows [type=checkbox]", form);
    if (target === all) rowBoxes.forEach((box) => (box.checked = all.checked));
    else all.checked = false;
    const count = all.checked ? all.dataset.count : rowBoxes.filter((box) => box.checked).length;
    form.querySelector("output").textContent = count ? `${count} selected` : "";
  });

  // Enter in a text field presses the button next to it.
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing || !event.target.matches("form.bulk .actions input")) return;
    event.preventDefault();
    event.target.nextElementSibling.click();
  });
}
