// @ts-check
"use strict";

/**
 * Shows the samples that hold every word of the query.
 * @param {string} query
 * @returns {void}
 */
function search(query) {
  const words = query.toLowerCase().split(/\s+/);
  const rows = Array.from(document.querySelectorAll("#samples tr"));
  for (const row of rows) {
    const text = (row.textContent ?? "").toLowerCase();
    row.toggleAttribute("hidden", !words.every((word) => text.includes(word)));
  }
  document.getElementById("none")?.toggleAttribute("hidden", rows.some((row) => !row.hasAttribute("hidden")));
}

const box = document.querySelector("input");
box?.addEventListener("input", () => search(box.value));
