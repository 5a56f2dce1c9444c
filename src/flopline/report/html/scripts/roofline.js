// The roofline. It is drawn pixel for pixel, so its text is as large on a phone as anywhere.
if (document.querySelector("#roofline .chart")) {
  const MARGIN = { left: 58, right: 6, top: 6, bottom: 40 };
  const REACH = 20; // pixels from a mark's centre, within which a click is meant for it
  const section = document.getElementById("roofline");
  const chart = section.querySelector(".chart");
  const readout = section.querySelector(".readout");
  const { roofs, marks } = JSON.parse(section.querySelector("script").textContent);
  const longest = Math.max(...marks.map((mark) => mark.seconds ?? 0));
  const shownMarks = () => marks.filter((mark) => !view[`hide.${mark.bound}`]);

  function add(parent, tag, attributes, text = "") {
    const element = document.createElementNS(chart.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return parent.appendChild(element);
  }

  /** A logarithmic axis around some values, from one pixel to another. */
  function axis(values, room, from, to) {
    const [low, high] = [Math.min(...values) / room, Math.max(...values) * room];
    const span = Math.log10(high / low);
    const steps = Math.abs(to - from) / span > 170 ? [1, 2, 5] : [1];
    const ticks = [];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
      ticks.push(...steps.map((step) => Number(`${step}e${power}`)));
    }
    const pixel = (value) => from + ((to - from) * Math.log10(value / low)) / span;
    return { low, high, pixel, ticks: ticks.filter((tick) => low <= tick && tick <= high) };
  }

  function scaled(value) {
    const power = Math.max(0, Math.floor(Math.log10(value) / 3));
    return `${value / 1000 ** power} ${" kMGTPE"[power]}`;
  }

  function drawAxes(x, y, [left, top, right, bottom]) {
    for (const tick of x.ticks) {
      add(chart, "path", { class: "grid", d: `M${x.pixel(tick)} ${top}V${bottom}` });
      add(chart, "text", { class: "axis", x: x.pixel(tick), y: bottom + 12 }, tick);
    }
    for (const tick of y.ticks) {
      add(chart, "path", { class: "grid", d: `M${left} ${y.pixel(tick)}H${right}` });
      add(chart, "text", { class: "axis rate", x: left - 4, y: y.pixel(tick) }, scaled(tick));
    }
    const below = { class: "axis", x: (left + right) / 2, y: bottom + 30 };
    add(chart, "text", below, "FLOPs per byte loaded or stored");
    const transform = `translate(7 ${(top + bottom) / 2}) rotate(-90)`;
    add(chart, "text", { class: "axis", transform }, "FLOP/s");
  }

  function drawRoof({ label, start, end, slopes }, x, y, labels) {
    const height = (intensity) => (slopes ? (intensity * end[1]) / end[0] : end[1]);
    const from = Math.max(x.low, slopes ? y.low / height(1) : start[0]);
    const to = Math.min(x.high, ...(slopes ? [end[0], y.high / height(1)] : []));
    if (from >= to || (!slopes && (end[1] < y.low || end[1] > y.high))) return;
    const [a, b] = [from, to].map((each) => [x.pixel(each), y.pixel(height(each))]);
    add(chart, "path", { class: "roof", d: `M${a}L${b}` });
    const place = labels.along(a, b, label, slopes ? 30 : 8);
    const angle = (180 / Math.PI) * Math.atan2(b[1] - a[1], b[0] - a[0]);
    const transform = `translate(${place}) rotate(${angle})`;
    if (place) add(chart, "text", { class: "roof-label", transform }, label);
  }

  /** Works out where a mark and its memory levels lie, and keeps labels off them. */
  function lay(mark, x, y, labels) {
    const [cx, cy] = (mark.centre = [x.pixel(mark.place[0]), y.pixel(mark.place[1])]);
    const r = (mark.radius = 3.5 + 4 * Math.sqrt((mark.seconds ?? longest) / longest));
    labels.reserve([cx - r - 3, cy - r - 3, cx + r + 3, cy + r + 3]);
    const levels = mark.levels.filter(([intensity]) => x.low < intensity && intensity < x.high);
    mark.levelMarks = levels.map(([intensity, names], index) => {
      const [cx, textY] = [x.pixel(intensity), cy + (index % 2 ? -11 : 11)];
      labels.reserve([cx - 4, cy - 4, cx + 4, cy + 4]);
      labels.reserve([cx + 6, textY - 5, cx + 6 + labels.width(names), textY + 5]);
      return { names, cx, textY };
    });
  }

  function drawMark(mark, y, labels) {
    const [left, top] = mark.centre;
    const about = mark.key ? { href: `#at=${mark.key}`, "data-at": mark.key } : { tabindex: 0 };
    const link = add(chart, "a", { ...about, "aria-label": mark.description });
    if (!mark.key) chart.querySelector("a").before(link); // the program lies under its statements
    if (mark.ceiling) {
      add(link, "path", { class: "stalk", d: `M${mark.centre}V${y.pixel(mark.ceiling)}m-5 0h10` });
    }
    for (const { names, cx, textY } of mark.levelMarks) {
      const level = add(link, "g", { class: "level" });
      add(level, "path", { d: `M${mark.centre}H${cx}` });
      add(level, "circle", { cx, cy: top, r: 3.5 });
      add(level, "text", { x: cx + 6, y: textY }, names);
    }
    const box = mark.key && labels.near(mark.centre, labels.width(mark.label) + 14, 24);
    if (box) {
      const [l, t, r, b] = box;
      const edge = [Math.min(Math.max(left, l + 3), r - 3), Math.min(Math.max(top, t + 3), b - 3)];
      labels.reserveLine(mark.centre, edge);
      add(link, "path", { class: "leader", d: `M${mark.centre}L${edge}` });
      const label = add(link, "g", { class: "label" });
      add(label, "rect", { x: l + 2, y: t + 2, width: r - l - 4, height: b - t - 4, rx: 4 });
      add(label, "text", { x: l + 7, y: (t + b) / 2 }, mark.label);
    }
    const shape = section.querySelector(`p .mark.${mark.bound}`).getAttribute("d");
    const transform = `translate(${mark.centre}) scale(${mark.radius})`;
    add(link, "path", { class: `mark ${mark.bound}`, d: shape, transform });
    mark.link = link;
  }

  function draw() {
    const { width, height } = chart.getBoundingClientRect();
    const frame = [MARGIN.left, MARGIN.top, width - MARGIN.right, height - MARGIN.bottom];
    const [left, top, right, bottom] = frame;
    const closeUp = view["close-up"];
    const places = marks.flatMap(({ place: [intensity, rate], ceiling, levels }) => [
      [intensity, rate],
      [intensity, ceiling ?? rate],
      ...(closeUp ? [] : levels.map(([each]) => [each, rate])),
    ]);
    if (!closeUp) places.push(...roofs.map((roof) => (roof.slopes ? roof.end : roof.start)));
    const room = closeUp ? 1.6 : 2.6;
    const x = axis(places.map(([intensity]) => intensity), room, left, right);
    const y = axis(places.map(([, rate]) => rate), room, bottom, top);
    const labels = new Labels(frame, `12px ${getComputedStyle(chart).fontFamily}`);
    for (const mark of shownMarks()) lay(mark, x, y, labels);
    chart.replaceChildren();
    drawAxes(x, y, frame);
    for (const roof of roofs.toSorted((a, b) => a.slopes - b.slopes)) drawRoof(roof, x, y, labels);
    for (const mark of shownMarks()) drawMark(mark, y, labels);
    pickOut(chart);
  }

  /** Marks may lie over each other, so the pointer means the nearest centre, or a label. */
  function meant({ target, clientX, clientY, type, detail }) {
    if (target.closest(".label") || type === "focusin" || (type === "click" && !detail)) {
      return marks.find((mark) => mark.link === target.closest("a"));
    }
    const { left, top } = chart.getBoundingClientRect();
    const distance = ({ centre: [x, y] }) => Math.hypot(left + x - clientX, top + y - clientY);
    const near = shownMarks().filter((mark) => distance(mark) < REACH);
    const choosable = near.filter((mark) => mark.key);
    return (choosable.length ? choosable : near).sort((a, b) => distance(a) - distance(b))[0];
  }

  function describe(pointed) {
    for (const mark of marks) mark.link?.classList.toggle("pointed", mark === pointed);
    const mark = pointed ?? marks.find((each) => each.key && own.has(each.key));
    readout.value = mark?.description ?? "";
  }

  chart.addEventListener("click", (event) => {
    event.preventDefault();
    const mark = meant(event);
    if (mark?.key) choose(mark.link);
    describe(mark);
  });
  chart.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.dataset.at) return;
    event.preventDefault(); // Firefox would click at a place on the screen
    choose(event.target);
  });
  for (const type of ["pointermove", "focusin"]) {
    chart.addEventListener(type, (event) => describe(meant(event)));
  }
  chart.addEventListener("pointerleave", () => describe());
  const inputs = () => [chart.clientWidth, view["close-up"], shownMarks().map((mark) => mark.bound)];
  new ResizeObserver(drawWhen(inputs, draw)).observe(chart);
  drawWhen(selection, describe);
}

