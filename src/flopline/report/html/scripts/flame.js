// The flame graph. Each frame is a button, and one of them at a time is in the tab order.
if (document.querySelector("#flame-graph .frames")) {
  const NARROWEST = 0.001; // of the graph's width, for a frame to be drawn
  const LEGIBLE = 0.05; // the same, for one that was looked for
  const section = document.getElementById("flame-graph");
  const graph = section.querySelector(".frames");
  const readout = section.querySelector(".readout");
  const search = section.querySelector("[type=search]");
  const reset = section.querySelector(".reset");
  const weights = all("[name=weight]", section).map((input) => input.value);
  const frames = JSON.parse(section.querySelector("script").textContent);
  const [root] = frames;
  frames.forEach((frame, index) => {
    Object.assign(frame, { index, children: [], parent: frames[frame.parent] });
    frame.depth = frame.parent ? frame.parent.depth + 1 : 0;
    frame.parent?.children.push(frame);
  });
  let rows = []; // the frames that are drawn, by depth and from left to right
  let current = root;
  let pixels; // the graph's width

  const weight = () => (weights.includes(view.weight) ? view.weight : weights[0]);
  const size = (frame, by = weight()) => frame[by][0];
  const top = (frame = frames[Number(view.zoom)]) => (frame && size(frame) ? frame : root);
  const percent = (amount) => `${((100 * amount) / size(root)).toFixed(1)}%`;
  const description = (frame) => `${frame[weight()][1]}, ${percent(size(frame))}: ${frame.label}`;
  const isFound = (frame) => view.find && frame.label.toLowerCase().includes(view.find.toLowerCase());
  const isPicked = (frame) => frame.keys.some((key) => own.has(key));
  const largestFirst = (some) => some.toSorted((a, b) => size(b) - size(a));

  function place(frame, left, width) {
    const button = (frame.button = document.createElement("button"));
    Object.assign(button, { className: frame.kind, ariaLabel: frame.label, tabIndex: -1, frame });
    // A narrow frame has room for its line, as in "step:12", or for nothing.
    const text = width * pixels < 300 ? frame.label.replace(/ \(.*(:\d+)\)$/, "$1") : frame.label;
    if (width * pixels > 24) button.textContent = text;
    if (frame.keys.length) button.dataset.at = frame.keys.join(" ");
    button.style.cssText = `left:${100 * left}%;width:${100 * width}%;--row:${frame.depth}`;
    (rows[frame.depth] ??= []).push(frame);
  }

  function draw() {
    const [outer, hadFocus] = [top(), graph.contains(document.activeElement)];
    [rows, pixels] = [[], graph.clientWidth];
    for (let caller = outer.parent; caller; caller = caller.parent) place(caller, 0, 1);
    const pending = [[outer, 0]];
    for (let [frame, left] of pending) {
      place(frame, left, size(frame) / size(outer));
      for (const child of largestFirst(frame.children)) {
        if (size(child) / size(outer) >= NARROWEST) pending.push([child, left]);
        left += size(child) / size(outer);
      }
    }
    graph.replaceChildren(...rows.flat().map((frame) => frame.button));
    graph.style.setProperty("--rows", rows.length);
    reset.ariaDisabled = outer === root;
    (current = outer).button.tabIndex = 0;
    if (hadFocus) outer.button.focus({ preventScroll: true });
    pickOut(graph);
  }

  /** A match under another match adds nothing to the share. */
  function markFound() {
    graph.classList.toggle("searched", Boolean(view.find));
    for (const frame of rows.flat()) frame.button.classList.toggle("found", Boolean(isFound(frame)));
    const count = frames.filter(isFound).length;
    const within = (frame) =>
      isFound(frame) ? size(frame) : frame.children.reduce((sum, each) => sum + within(each), 0);
    if (!view.find) readout.value = description(current);
    else if (!count) readout.value = "No frame matches.";
    else readout.value = `${count} found, ${percent(within(root))} of the whole. Enter goes to each.`;
  }

  /** The weight and the zoom at which a frame can be read. */
  function framing(frame) {
    const by = [weight(), ...weights].find((each) => size(frame, each));
    let outer = frame;
    while (outer.parent && size(frame, by) >= LEGIBLE * size(outer.parent, by)) outer = outer.parent;
    return { weight: by === weights[0] ? null : by, zoom: outer.index ? `${outer.index}` : null };
  }

  function moveTo(frame) {
    current.button.tabIndex = -1;
    (current = frame).button.tabIndex = 0;
    readout.value = description(frame);
  }

  finders[section.id] = {
    has: () => frames.some(isPicked),
    bringIn() {
      const exact = frames.filter((frame) => frame.keys.includes(chosen()));
      const [frame] = largestFirst(exact.length ? exact : frames.filter(isPicked));
      if (!frame) return null;
      const legible = frame.button?.isConnected && size(frame) >= LEGIBLE * size(top());
      if (!legible) change(framing(frame), { minor: true });
      return frame.button;
    },
  };

  graph.addEventListener("click", ({ target: { frame } }) => {
    if (!frame) return;
    const zoom = frame.index ? `${frame.index}` : null;
    change({ at: frame.keys[0] ?? view.at, in: section.id, zoom });
    frame.button.scrollIntoView({ block: "nearest" });
  });
  graph.addEventListener("focusin", ({ target }) => moveTo(target.frame));
  graph.addEventListener("pointerover", ({ target: { frame } }) => {
    if (frame) readout.value = description(frame);
  });
  graph.addEventListener("pointerleave", markFound);
  graph.addEventListener("keydown", (event) => {
    const row = rows[current.depth];
    const moves = {
      ArrowLeft: row[row.indexOf(current) - 1],
      ArrowRight: row[row.indexOf(current) + 1],
      ArrowUp: current.parent,
      ArrowDown: rows[current.depth + 1]?.find((frame) => frame.parent === current),
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    moves[event.key]?.button.focus();
  });

  let visited; // the match that Enter last went to
  search.addEventListener("input", () => (visited = null));
  search.addEventListener("keydown", ({ key }) => {
    const found = frames.filter(isFound); // they stand largest first
    if (key !== "Enter" || !found.length) return;
    visited = found[(found.indexOf(visited) + 1) % found.length];
    change({ ...framing(visited), at: visited.keys[0] ?? view.at, in: section.id });
    moveTo(visited);
    centre(graph.parentNode, visited.button);
  });

  reset.addEventListener("click", () => change({ zoom: null }));
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && view.zoom) change({ zoom: null });
  });
  drawWhen(() => [weight(), top().index], draw);
  drawWhen(() => [weight(), top().index, view.find], markFound);
}

