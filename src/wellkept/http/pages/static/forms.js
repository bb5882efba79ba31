// Guards for POST forms: confirmation, double submission, and loss of typed text.

const RESUBMIT_DELAY_MS = 5000;
const HEALTH_CHECK_TIMEOUT_MS = 10000;

export function enableFormGuards() {
  const pendingForms = new Set();
  addEventListener("pageshow", () => pendingForms.clear());

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (form.method !== "post") return;
    const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
    if (pendingForms.has(form) || (question && !confirm(question))) return event.preventDefault();
    pendingForms.add(form);
    if ("draft" in form.dataset) {
      event.preventDefault();
      const errorMessage = await findSubmissionError(form);
      if (errorMessage) {
        pendingForms.delete(form);
        return showFormError(form, errorMessage);
      }
      form.submit();
    }
    setTimeout(() => pendingForms.delete(form), RESUBMIT_DELAY_MS); // The user may stop the navigation.
  });
}

// In these cases the response would be an error page without the typed text.
async function findSubmissionError(form) {
  if (new URLSearchParams(new FormData(form)).toString().length > Number(form.dataset.maxBytes)) {
    return "This text is too long for a memory. Shorten it, or store it with “wellkept offload”.";
  }
  const response = await fetch("/healthz", { signal: AbortSignal.timeout(HEALTH_CHECK_TIMEOUT_MS) }).catch(() => null);
  return response?.ok ? null : "The server cannot be reached, so nothing was sent. Your text is still here: try again.";
}

function showFormError(form, message) {
  form.querySelector("[role=alert]")?.remove();
  const alert = Object.assign(document.createElement("p"), { className: "note bad", textContent: message });
  alert.setAttribute("role", "alert");
  form.querySelector(":scope > .actions").before(alert);
}
