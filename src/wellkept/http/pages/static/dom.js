// Functions that several scripts use.

export const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];

export function localizeTimes(root) {
  for (const time of selectAll("time[datetime]", root)) {
    const style = { dateStyle: "medium", timeStyle: "withTime" in time.dataset ? "short" : undefined };
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
  }
}

export function enableCopyButtons(root) {
  for (const button of selectAll("[data-copy], [data-copy-from]", root)) {
    const label = button.querySelector("span");
    const initialLabel = label.textContent;
    button.hidden = false;
    button.addEventListener("click", async () => {
      const { copy, copyFrom } = button.dataset;
      await copyText(copyFrom ? document.getElementById(copyFrom).value : JSON.parse(copy));
      label.textContent = "Copied";
      setTimeout(() => (label.textContent = initialLabel), 2000);
    });
  }
}

async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // The Clipboard API needs HTTPS or localhost.
  const setClipboardData = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", setClipboardData, { once: true });
  document.execCommand("copy");
}
