// Updates each [data-region] element from the server, while the page has a [data-polling] element.

import { enableCopyButtons, localizeTimes, selectAll } from "./dom.js";

const POLL_INTERVAL_MS = 1000;

export async function pollRegions() {
  const htmlById = new Map(); // Unchanged regions are not replaced, so they keep their focus and selection.
  while (document.querySelector("[data-polling]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (document.hidden) continue;
    let html;
    try {
      const response = await fetch(location.href);
      if ([401, 404].includes(response.status)) return;
      html = await response.text();
    } catch {
      continue; // The server may be restarting.
    }
    const page = new DOMParser().parseFromString(html, "text/html");
    const regions = selectAll("[data-region]", page);
    for (const region of regions.filter(({ id, outerHTML }) => htmlById.get(id) !== outerHTML)) {
      htmlById.set(region.id, region.outerHTML);
      document.getElementById(region.id).replaceWith(region);
      localizeTimes(region);
      enableCopyButtons(region);
    }
    const form = document.getElementById("follow-up");
    if (regions.length && form && !page.getElementById(form.id) && !form.elements.message.value) form.remove();
  }
}
