// Every page works without these scripts, except for decryption.

import { enableDecryption } from "./decryption.js";
import { enableCopyButtons, localizeTimes, selectAll } from "./dom.js";
import { enableFormGuards } from "./forms.js";
import { pollRegions } from "./polling.js";
import { enableLiveSearch } from "./search.js";
import { enableSelection } from "./selection.js";

localizeTimes(document);
enableCopyButtons(document);
enableFormGuards();
enableDecryption();
enableSelection();
selectAll("form[data-live]").forEach(enableLiveSearch);
pollRegions();

// This turns the history entry into a GET, so that a reload does not submit the form again.
const outcome = document.querySelector("[data-erased], [data-page-url]");
if (outcome) history.replaceState(null, "", outcome.dataset.pageUrl ?? location.href);
