// Draws the view that the URL has: on opening, and after Back and Forward.

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Map(Object.entries(await new Response(stream).json()));
}

const unpacked = panel ? unpack(panel.querySelector("script").text) : explanations;
drawWhen(selection, showSelection);

async function restore(kept = {}) {
  const isNew = !history.state; // otherwise the browser scrolls to where the page was
  view = viewIn(location.hash);
  change(kept, { minor: true }); // at once, so that the page has its full height by then
  const section = view.at && document.getElementById(view.in);
  if (section) unfold(bestIn(section) ?? null);
  explanations = await unpacked;
  change({}, { minor: true });
  if (isNew) reveal(view);
  document.querySelector("main").ariaBusy = false;
}

// Back goes to an earlier choice, but leaves the theme as it is.
addEventListener("popstate", () => restore(view.theme && { theme: view.theme }));
restore();
