// Tables sort and filter, and a name that is cut short opens.

const collator = new Intl.Collator("en", { numeric: true });

/** `order` is a column's number, from 1. It is negative for falling order. */
function sorted(table, rows, order) {
  const header = table.tHead.rows[0].cells[Math.abs(order) - 1];
  for (const each of table.tHead.rows[0].cells) each.removeAttribute("aria-sort");
  if (!header) return rows;
  header.setAttribute("aria-sort", order < 0 ? "descending" : "ascending");
  return rows.toSorted((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    const unknown = ("value" in b.dataset) - ("value" in a.dataset); // last, either way
    const rising = header.matches(".number")
      ? a.dataset.value - b.dataset.value || 0
      : collator.compare(a.textContent, b.textContent);
    return unknown || Math.sign(order) * rising;
  });
}

for (const table of all("table[data-name]")) {
  const [sort, find] = [`sort.${table.dataset.name}`, `find.${table.dataset.name}`];
  const rows = [...table.tBodies[0].rows];
  const count = document.querySelector(`input[name="${find}"] + output`);

  drawWhen(
    () => view[sort],
    () => {
      const ordered = sorted(table, rows, Number(view[sort]));
      if (ordered.some((row, index) => row !== table.tBodies[0].rows[index])) {
        table.tBodies[0].append(...ordered);
        table.parentNode.scrollTop = 0;
      }
    },
  );
  drawWhen(
    () => view[find],
    () => {
      const wanted = view[find]?.toLowerCase();
      const has = (cell) => cell.textContent.toLowerCase().includes(wanted);
      for (const row of rows) row.hidden = Boolean(wanted) && ![...row.cells].some(has);
      const shown = rows.filter((row) => !row.hidden).length;
      if (count) count.value = `${wanted ? `${shown} of ` : ""}${rows.length} rows`;
    },
  );
  table.tHead.addEventListener("click", ({ target }) => {
    const header = target.closest("th:has(button)");
    if (!header) return;
    const column = header.cellIndex + 1;
    const first = header.matches(".number") ? -column : column;
    change({ [sort]: String(Number(view[sort]) === first ? -first : first) });
  });
}

// Cells open on a click, not on focus, which would move the page between a press and its release.
for (const cell of all("td.cut:not(:has(a))")) {
  if (cell.textContent.length > 20 && !cell.closest("tr[data-at], .in-order")) cell.tabIndex = 0;
}
document.addEventListener("click", ({ target }) => target.closest("td.cut")?.classList.toggle("whole"));
document.addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.matches("td.cut")) target.click();
});

