// The one selection: it is picked out in every section, and explained beside them.

const panel = document.getElementById("explanation");
let explanations = new Map(); // by key; start.js unpacks them
const invitation = panel?.querySelector(".note");
const keysIn = (list) => list?.split(" ") ?? [];
// Until a choice is made, the page explains the first thing that it names.
const firstKey = panel && keysIn(document.querySelector("main [data-at]")?.dataset.at)[0];
const chosen = () => view.at ?? firstKey;
const selection = () => [chosen(), explanations.size];
// By id, the sections that hold more than they draw: has() the selection, and bringIn() its element.
const finders = {};
let own = new Set(); // the keys of the selection and of its lines
let related = new Set();

function pickOut(within = document.querySelector("main")) {
  for (const element of all("[data-at]", within)) {
    const keys = keysIn(element.dataset.at);
    const picked = keys.some((key) => own.has(key));
    element.classList.toggle("picked", picked);
    element.classList.toggle("related", !picked && keys.some((key) => related.has(key)));
  }
}

/** The element that best stands for the selection. */
function bestIn(within) {
  const exact = `[data-at~="${CSS.escape(chosen())}"]`;
  const selectors = [`${exact}[data-hottest]`, exact, ".picked", ".related"];
  return selectors.map((each) => within.querySelector(each)).find(Boolean);
}

function holdsSelection(id) {
  const section = document.getElementById(id);
  return Boolean(section && (finders[id]?.has() ?? bestIn(section)));
}

/** Scrolls a box, but not the page. */
function centre(box, element) {
  const [outer, inner] = [box, element].map((each) => each.getBoundingClientRect());
  const top = outer.top + (box.querySelector("thead")?.offsetHeight ?? 0);
  if (inner.top < top || inner.bottom > outer.bottom) {
    box.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
  }
}

function unfold(element) {
  for (const fold of all("main details")) fold.open ||= fold.contains(element);
}

/** Brings the selection, or else the top of the section, to the screen and the keyboard. */
function reveal({ in: id, at }) {
  const section = document.getElementById(id);
  if (!section) return;
  const element = at ? (finders[id]?.bringIn() ?? bestIn(section)) : null;
  const filter = element?.hidden && `find.${element.closest("table").dataset.name}`;
  if (filter) change({ [filter]: null }, { minor: true });
  unfold(element);
  const target = element ?? section;
  (element?.closest(".chart") ?? target).scrollIntoView({ block: element ? "center" : "start" });
  element?.scrollIntoView({ block: "nearest" }); // a chart may be taller than the screen
  const stop = element?.querySelector("a") ?? target;
  if (stop.tabIndex < 0) stop.tabIndex = -1;
  stop.focus({ preventScroll: true });
}

function explain() {
  const explanation = explanations.get(chosen());
  const parts = [explanation, explanations.get(explanation?.statement)].filter(Boolean);
  const body = panel.querySelector(".body");
  if (explanation) body.innerHTML = parts.map((each) => each.html).join("");
  else body.replaceChildren(invitation);
  body.scrollTop = 0;
  const sections = all("section").filter(({ id }) => holdsSelection(id));
  const links = sections.map(({ id, firstElementChild: heading }) =>
    Object.assign(document.createElement("a"), {
      href: `#at=${chosen()}&in=${id}`,
      textContent: heading.textContent.split(",")[0],
    }),
  );
  panel.querySelector(".places").replaceChildren(...links);
}

drawWhen(selection, () => {
  const explanation = explanations.get(chosen());
  own = new Set([chosen(), ...(explanation?.own ?? [])]);
  related = new Set(explanation?.related);
});

// A box scrolls to the selection when it comes near the screen. Until then it is not laid out.
const boxWatcher = new IntersectionObserver(
  (entries) => {
    for (const { target: box } of entries.filter((entry) => entry.isIntersecting)) {
      boxWatcher.unobserve(box);
      const element = bestIn(box) ?? (box.scrollTop ? null : box.querySelector("[data-busiest]"));
      if (element && !box.matches(":focus-within")) centre(box, element);
    }
  },
  { rootMargin: "200px" },
);

/** It is called last, when every section has drawn itself. */
function showSelection() {
  pickOut();
  if (panel) explain();
  for (const box of all("main .box")) boxWatcher.observe(box);
}

/** Chooses what an element of the page is about, and keeps the element in sight. */
function choose(element, entries = {}) {
  const at = keysIn(element.dataset.at)[0];
  change({ at, in: element.closest("section")?.id ?? view.in, ...entries });
  if (element.matches("tr, a")) element.scrollIntoView({ block: "nearest", inline: "nearest" });
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const link = target.closest("a[href]");
  const element = target.closest("[data-at]");
  if (link) {
    event.preventDefault();
    const wanted = viewIn(link.getAttribute("href"));
    const here = link.closest("section")?.id ?? view.in;
    if (!wanted.in) return choose(element ?? link, wanted);
    change(wanted);
    if (!wanted.at || holdsSelection(wanted.in)) reveal(wanted);
    else change({ in: here }, { minor: true });
  } else if (element && !target.closest("button") && getSelection().isCollapsed) {
    choose(element);
  }
});

// On a narrow screen the explanation covers part of the page, so it waits to be asked for.
drawers.push(() => panel?.classList.toggle("open", explanations.has(view.at)));
panel?.querySelector(".close").addEventListener("click", () => change({ at: null }));

let beforePanel; // what had the focus
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input[type=search]") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && !view.zoom) change({ at: null });
  if (event.key !== "e" || !panel) return;
  if (panel.contains(document.activeElement)) return beforePanel?.focus();
  beforePanel = document.activeElement;
  panel.focus();
});

