// Finds room for a chart's labels. A box is [left, top, right, bottom], in pixels.

class Labels {
  #taken = [];
  #frame;
  #ruler = document.createElement("canvas").getContext("2d");

  constructor(frame, font) {
    this.#frame = frame;
    this.#ruler.font = font;
  }

  width(text) {
    return this.#ruler.measureText(text).width;
  }

  reserve(...boxes) {
    this.#taken.push(...boxes);
  }

  reserveLine([x1, y1], [x2, y2]) {
    const steps = Math.ceil(Math.hypot(x2 - x1, y2 - y1) / 8);
    for (let step = 0; step < steps; step++) {
      const [x, y] = [x1 + ((x2 - x1) * step) / steps, y1 + ((y2 - y1) * step) / steps];
      this.reserve([x, y, x, y]);
    }
  }

  #isFree([left, top, right, bottom]) {
    const [l, t, r, b] = this.#frame;
    const overlaps = ([l, t, r, b]) => left < r && l < right && top < b && t < bottom;
    return left >= l && top >= t && right <= r && bottom <= b && !this.#taken.some(overlaps);
  }

  /** The nearest free box of that size around a point, if there is one. */
  near([x, y], width, height) {
    for (let reach = 12; reach < 260; reach += 10) {
      for (let turn = 0; turn < 24; turn++) {
        const angle = ((turn % 2 ? 1 : -1) * Math.ceil(turn / 2) * Math.PI) / 12; // right first
        const left = x + Math.cos(angle) * (reach + width / 2) - width / 2;
        const top = y + Math.sin(angle) * (reach + height / 2) - height / 2;
        const box = [left, top, left + width, top + height];
        if (this.#isFree(box)) return this.reserve(box), box;
      }
    }
    return null;
  }

  /** Where text can start, near the end of a line and above or below it; null if nowhere. */
  along([x1, y1], [x2, y2], text, clearance) {
    const [length, width] = [Math.hypot(x2 - x1, y2 - y1), this.width(text)];
    const [dx, dy] = [(x2 - x1) / length, (y2 - y1) / length];
    for (const lift of [8, -8]) {
      for (let step = clearance; step + width < Math.max(length, clearance + width + 1); step += 8) {
        const start = length - width - step;
        const at = (distance) => [x1 + dx * distance + dy * lift, y1 + dy * distance - dx * lift];
        // Slanting text is covered by a row of small boxes.
        const boxes = Array.from({ length: Math.ceil(width / 6) + 1 }, (_, index) => {
          const [x, y] = at(start + 6 * index);
          return [x - 5, y - 5, x + 5, y + 5];
        });
        if (boxes.every((box) => this.#isFree(box))) return this.reserve(...boxes), at(start);
      }
    }
    return null;
  }
}

