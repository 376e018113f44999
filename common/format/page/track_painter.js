// Draws the rows of the tracks, for one range of time.
'use strict';

const GUTTER = 190; // as in page.css
const CLOCK_HEIGHT = 18;
const ACTIVITY_HEIGHT = 18;
const LANE_HEIGHT = 14;
const MEMORY_HEIGHT = 34;
const TRACK_PADDING = 3;
const MIN_TICK_DISTANCE = 120;

/** @typedef {{mark: Mark, x: number, y: number, width: number}} DrawnMark */

class TrackPainter {
  /** @param {Chronicle} chronicle @param {HTMLCanvasElement} canvas @param {[number, number]} range */
  constructor(chronicle, canvas, range) {
    this.chronicle = chronicle;
    this.context = freshContext(canvas);
    this.context.font = '11px system-ui, sans-serif';
    this.range = range;
    this.width = Math.max(canvas.clientWidth - GUTTER, 1);
    this.colors = Object.fromEntries(
      ['page', 'line', 'text', 'faint', 'wash', 'running', 'runnable', 'blocked', 'stall', 'burst', 'memory']
        .map((name) => [name, themeColor(name)]));
    this.dark = document.documentElement.classList.contains('dark');
    /** @type {DrawnMark[]} */
    this.drawn = [];
  }

  /** @param {Life} life */
  static height(life) {
    return (life.end ? ACTIVITY_HEIGHT : 0) + life.lanes.length * LANE_HEIGHT + 2 * TRACK_PADDING;
  }

  /** @param {number} time */
  x(time) {
    const [from, to] = this.range;
    return GUTTER + Math.min(Math.max((time - from) / (to - from), 0), 1) * this.width;
  }

  /** @param {string} color @param {number} x @param {number} y @param {number} width @param {number} height */
  fill(color, x, y, width, height) {
    this.context.fillStyle = this.colors[color] ?? color;
    this.context.fillRect(x, y, width, height);
  }

  /** @param {string} color @param {string} text @param {number} x @param {number} y @param {number} room */
  write(color, text, x, y, room) {
    this.context.fillStyle = this.colors[color];
    this.context.fillText(Flame.fit(this.context, text, room), x, y);
  }

  /** @param {string} name @param {number} top @param {number} height @param {boolean} chosen */
  frame(name, top, height, chosen) {
    if (chosen) this.fill('wash', 0, top, GUTTER - 4, height - 1);
    this.fill('line', 0, top + height - 1, GUTTER + this.width, 1);
    this.write('text', name, 4, top + 15, GUTTER - 12);
  }

  /** Ticks at round times of the clock, and the key to the colours. @param {string[]} states */
  clock(states) {
    const { model } = this.chronicle, [from, to] = this.range, least = (to - from) / this.width * MIN_TICK_DISTANCE;
    const steps = [1e2, 2e2, 5e2, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6, 2e6, 5e6, 1e7, 3e7, 6e7, 12e7, 3e8, 6e8, 18e8];
    const step = steps.find((each) => each >= least) ?? Math.ceil(least / 36e8) * 36e8;
    this.fill('page', 0, 0, GUTTER + this.width, CLOCK_HEIGHT);
    this.fill('line', 0, CLOCK_HEIGHT - 1, GUTTER + this.width, 1);
    const digits = step < 1e3 ? 4 : step < 1e6 ? 3 : 0;
    for (let time = from + step - (from + model.data.clockUs) % step; time < to; time += step) {
      this.fill('faint', Math.round(this.x(time)), 5, 1, CLOCK_HEIGHT - 5);
      if (this.x(time) + 76 < GUTTER + this.width)
        this.write('faint', formatClock(model.data, time, digits), this.x(time) + 4, 13, MIN_TICK_DISTANCE);
    }
    let x = 4;
    for (const state of states) {
      this.fill(state, x, 5, 8, 8);
      this.write('faint', state, x + 10, 13, GUTTER);
      x += this.context.measureText(state).width + 16;
    }
  }

  /** @param {number} top */
  memory(top) {
    const { memory } = this.chronicle.model.data, floor = top + MEMORY_HEIGHT - TRACK_PADDING;
    let most = 1;
    for (let at = 0; at < memory.length; at += MEMORY_FIELDS) most = Math.max(most, memory[at + 1], memory[at + 2]);
    this.frame('Memory: RSS and USS', top, MEMORY_HEIGHT, false);
    this.write('faint', `at most ${formatAmount(most, 'bytes')}`, 4, top + 28, GUTTER - 12);
    for (let at = 0; at < memory.length; at += MEMORY_FIELDS) {
      const left = Math.round(this.x(memory[at])), right = Math.round(this.x(memory[at + MEMORY_FIELDS] ?? Infinity));
      for (let kind = 1; kind < MEMORY_FIELDS && left < right; kind++) {
        const height = memory[at + kind] / most * (MEMORY_HEIGHT - 2 * TRACK_PADDING);
        this.fill('memory', left, floor - height, right - left, height); // translucent, so USS is darker
      }
    }
  }

  /** @param {Life} life @param {number} top */
  activity(life, top) {
    const levels = this.chronicle.levels(life, this.range, this.width), filled = new Float32Array(this.width);
    for (const [index, color] of /** @type {const} */ ([[0, 'running'], [3, 'line'], [1, 'runnable'], [2, 'blocked']])) {
      // Whatever ran is at least a line. Equal columns become one rectangle.
      const heights = levels[index].map((level, x) => Math.min(
        Math.max(Math.round(level * ACTIVITY_HEIGHT), Number(level > 0 && !index)), ACTIVITY_HEIGHT - filled[x]));
      for (let x = 0, end = 1; x < this.width; x = end++) {
        while (end < this.width && heights[end] === heights[x] && filled[end] === filled[x]) end++;
        if (heights[x]) this.fill(color, GUTTER + x, top + ACTIVITY_HEIGHT - filled[x] - heights[x], end - x, heights[x]);
      }
      heights.forEach((height, x) => { filled[x] += height; });
    }
  }

  /** @param {Mark} mark */
  markColor({ kind, name }) {
    if (kind >= MARK.stall) return kind === MARK.stall ? 'stall' : 'burst';
    const hue = 90 + hashText(name) % 110, lightness = kind === MARK.instant ? 42 : this.dark ? 28 : 78;
    return `hsl(${hue} 45% ${lightness}%)`;
  }

  /** Of the marks that fall on one pixel, the first stands for all. @param {Mark[]} lane @param {number} top */
  lane(lane, top) {
    const [from, to] = this.range;
    let reached = 0;
    for (const mark of lane) {
      if (mark.start > to) break;
      if (mark.end < from) continue;
      const x = Math.floor(this.x(mark.start)), size = this.x(mark.end) - x;
      if (x + size < reached && (size < 2 || mark.kind === MARK.instant)) continue;
      const width = Math.max(size > 4 ? size - 1 : size, mark.kind >= MARK.stall ? 3 : 2);
      reached = x + Math.min(width, 2);
      this.fill(this.markColor(mark), x, top + 1, width, LANE_HEIGHT - 1);
      this.drawn.push({ mark, x, y: top, width });
      if (width >= MIN_LABEL_WIDTH) this.write('text', dropScopes(mark.name, width - 6), x + 3, top + 11, width - 6);
    }
  }

  /** @param {Life} life @param {number} top @param {boolean} chosen */
  life(life, top, chosen) {
    this.frame(this.chronicle.model.data.threads[life.thread] ?? 'From outside', top, TrackPainter.height(life), chosen);
    top += TRACK_PADDING - 1;
    if (life.end) this.activity(life, top);
    life.lanes.forEach((lane, index) => this.lane(lane, top + (life.end ? ACTIVITY_HEIGHT : 0) + index * LANE_HEIGHT));
  }
}
