// Each listing of source or assembly is one stop for Tab, and the arrows move within it.

for (const listing of all(".listing")) {
  const links = all("a", listing);
  let stop = links[0];
  for (const link of links.slice(1)) link.tabIndex = -1;

  listing.addEventListener("focusin", ({ target }) => {
    if (!links.includes(target)) return;
    stop.tabIndex = -1;
    (stop = target).tabIndex = 0;
  });
  listing.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step || !links.includes(event.target)) return;
    event.preventDefault();
    links[links.indexOf(event.target) + step]?.focus();
  });
}

