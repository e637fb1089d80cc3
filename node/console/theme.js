// Light or dark. The page follows the system until its user chooses, and remembers the choice.

import { byId } from "./dom.js";

const root = document.documentElement;
const button = byId("theme", HTMLButtonElement);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

const other = () => ((root.dataset.theme ?? (systemIsDark.matches ? "dark" : "light")) === "dark" ? "light" : "dark");

function relabel() {
  button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
}

/**
 * A browser may forbid storage, which must not stop the console.
 * @param {(storage: Storage) => void} use
 */
function withStorage(use) {
  try {
    use(localStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

export function offerThemes() {
  withStorage((storage) => {
    const chosen = storage.getItem("theme");
    if (chosen) root.dataset.theme = chosen;
  });
  relabel();
  systemIsDark.addEventListener("change", relabel);
  button.addEventListener("click", () => {
    const chosen = other();
    root.dataset.theme = chosen;
    withStorage((storage) => storage.setItem("theme", chosen));
    relabel();
  });
}
