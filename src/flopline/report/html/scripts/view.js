// The view is all that a reader has chosen. It lives in the URL, and the page is drawn from it.
//   at: the key of what is chosen    in: the section where it is shown    theme, zoom, sort.TABLE
// Each control with a name is an entry too, while it differs from its default.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const drawers = []; // each is called after every change
let view = {};

function viewIn(hash) {
  if (hash.includes("=")) return Object.fromEntries(new URLSearchParams(hash.slice(1)));
  return hash.length > 1 ? { in: hash.slice(1) } : {};
}

/** An entry that is null or empty goes. Back undoes the change, unless it is minor. */
function change(entries, { minor = false } = {}) {
  view = Object.fromEntries(Object.entries({ ...view, ...entries }).filter(([, value]) => value));
  const url = new URL(location.href);
  url.hash = `${new URLSearchParams(view)}`.replace(/%(3A|2F|7E)/g, decodeURIComponent);
  // The state tells a step of this page's history from a URL that was typed in.
  history[minor || url.href === location.href ? "replaceState" : "pushState"]({}, "", url);
  for (const draw of drawers) draw();
}

/** Calls `draw` at first, and then whenever what `inputs` gives has changed. Returns that check. */
function drawWhen(inputs, draw) {
  let drawn;
  const check = () => {
    const now = JSON.stringify([inputs()]);
    if (now !== drawn) draw();
    drawn = now;
  };
  drawers.push(check);
  return check;
}

drawers.push(() => {
  document.documentElement.dataset.theme = view.theme ?? "system";
  for (const input of all("input[name]")) {
    const value = view[input.name];
    if (input.type === "search") input.value = value ?? "";
    if (input.type === "checkbox") input.checked = input.defaultChecked !== Boolean(value);
    if (input.type === "radio") input.checked = value ? input.value === value : input.defaultChecked;
  }
});

document.addEventListener("input", ({ target }) => {
  const typed = target.type === "search";
  const differs = typed || target.checked !== target.defaultChecked;
  change({ [target.name]: differs ? target.value : null }, { minor: typed });
});

document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  change({ theme: (view.theme ?? system) === "dark" ? "light" : "dark" }, { minor: true });
});

