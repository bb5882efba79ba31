// An encrypted memory's key is the URL's fragment, which browsers never send. core/encryption.py has the format.

import { selectAll } from "./dom.js";

const NONCE_BYTES = 12;

const getKey = () => (/^#[\w-]{43}$/.test(location.hash) ? location.hash.slice(1) : null);

export function enableDecryption() {
  restoreKeyAfterDeletion();
  applyKey();
  addEventListener("hashchange", applyKey); // A corrected key does not reload the page.
  document.addEventListener("submit", keepKeyOnSubmit, { capture: true });
}

function applyKey() {
  selectAll("[data-ciphertext]").forEach(decryptElement);
  selectAll("form[data-nonce]").forEach(addKeyProof);
  const sharedUrl = document.getElementById("shared-url");
  if (sharedUrl) sharedUrl.value = sharedUrl.defaultValue + (getKey() ? location.hash : "");
}

// A redirect inherits the fragment of the form's action.
function keepKeyOnSubmit({ target: form }) {
  if (!getKey() || form.method !== "post" || !form.closest("main")) return;
  const path = form.getAttribute("action").split("#")[0];
  form.setAttribute("action", path + location.hash);
  // The memory may be restored from the Deleted page, whose URL has no key.
  if (path.endsWith("/delete")) sessionStorage.setItem(path.slice(0, -"/delete".length), location.hash);
}

function restoreKeyAfterDeletion() {
  if (location.hash || !document.querySelector("[data-ciphertext], [data-nonce]")) return;
  const fragment = sessionStorage.getItem(location.pathname);
  if (fragment) history.replaceState(null, "", fragment);
}

async function decryptElement(element) {
  const copyButton = element.parentElement.querySelector("[data-copy]");
  const showText = (text, isError) => {
    element.textContent = text;
    element.classList.toggle("bad", isError);
    element.role = isError ? "alert" : null;
    copyButton.hidden = isError;
    copyButton.dataset.copy = JSON.stringify(text);
  };
  if (!getKey()) return showText("This link has no key, which is the part after “#”. Ask for the whole link.", true);
  if (!crypto.subtle) return showText("Browsers decrypt only over HTTPS or on localhost. Use `wellkept get` with this link.", true);
  try {
    const data = decodeBase64(element.dataset.ciphertext);
    const parameters = { name: "AES-GCM", iv: data.slice(0, NONCE_BYTES) };
    const plaintext = await crypto.subtle.decrypt(parameters, await importKey("AES-GCM"), data.slice(NONCE_BYTES));
    showText(new TextDecoder().decode(plaintext), false);
  } catch {
    showText("The key in this link is wrong. Check that the link was copied whole.", true);
  }
}

// The server erases the memory only if this proof shows that the key can decrypt it. See core/key_proof.py.
async function addKeyProof(form) {
  const canDecrypt = Boolean(getKey() && crypto.subtle);
  const button = form.querySelector("button");
  button.disabled = true;
  form.querySelector("[data-no-key]").hidden = canDecrypt;
  if (!canDecrypt) return;
  const key = await importKey("AES-CTR");
  const encryptBlock = async (counter) =>
    new Uint8Array(await crypto.subtle.encrypt({ name: "AES-CTR", counter, length: 32 }, key, new Uint8Array(16)));
  const subkey = await encryptBlock(new Uint8Array(16));
  const tagMask = await encryptBlock(Uint8Array.of(...decodeBase64(form.dataset.nonce), 0, 0, 0, 1));
  form.elements.key_proof.value = [...subkey, ...tagMask].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  button.disabled = false;
}

function importKey(algorithm) {
  return crypto.subtle.importKey("raw", decodeBase64(getKey()), algorithm, false, ["encrypt", "decrypt"]);
}

function decodeBase64(text) {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (character) => character.charCodeAt(0));
}
