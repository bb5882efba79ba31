// Search as you type, with keyboard navigation and date filters in the browser's time zone.

import { localizeTimes, selectAll } from "./dom.js";

const DEBOUNCE_MS = 120;

export function enableLiveSearch(form) {
  const results = document.getElementById(form.dataset.live);
  let timer, abortController;

  async function updateResults() {
    clearTimeout(timer);
    abortController?.abort();
    abortController = new AbortController();
    updateUtcOffsets(form);
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    const url = form.getAttribute("action") + (query.size ? `?${query}` : "");
    try {
      const response = await fetch(url, { headers: { "X-Requested-With": "fetch" }, signal: abortController.signal });
      if (!response.ok && response.status !== 400) return location.assign(url); // The full page explains the error.
      results.innerHTML = await response.text();
    } catch (error) {
      if (error.name !== "AbortError") results.textContent = "The server did not answer. Press Enter to try again.";
      return;
    }
    history.replaceState(null, "", url);
    localizeTimes(results);
    document.getElementById("announcer").textContent = results.querySelector("[data-summary]")?.textContent ?? "";
  }

  form.querySelector("[data-without-script]").hidden = true;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(updateResults, DEBOUNCE_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    updateResults();
  });
  document.addEventListener("keydown", (event) => moveFocus(event, form.elements.q, results));
  if (updateUtcOffsets(form)) updateResults(); // The URL was typed, or comes from another time zone.
}

// Sets each date's offset from UTC, in minutes, and returns whether one changed.
function updateUtcOffsets(form) {
  let hasChanged = false;
  for (const { name, value } of selectAll("input[type=date]", form)) {
    const field = form.elements[`${name}_offset`];
    const offset = String((value && -new Date(`${value}T00:00`).getTimezoneOffset()) || "");
    hasChanged ||= field.value !== offset;
    field.value = offset;
  }
  return hasChanged;
}

function moveFocus(event, searchBox, results) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const focusTargets = [searchBox, ...selectAll(".cover", results)];
  const index = focusTargets.indexOf(event.target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
  const target = event.key === "/" && !isTyping ? searchBox : step && index >= 0 && focusTargets[index + step];
  if (target) {
    event.preventDefault();
    target.focus();
  }
}
