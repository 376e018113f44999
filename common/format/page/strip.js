// Activity over time, on which a range can be chosen.
'use strict';

const AXIS_HEIGHT = 15;
const BAR_WIDTH = 6;
const KEY_STEPS = 20;
const MAX_INCIDENTS = 100;

class Strip {
  /** @param {Chronicle} chronicle @param {Choice} choice @param {() => void} onChange */
  constructor(chronicle, choice, onChange) {
    this.model = chronicle.model;
    this.incidents = chronicle.incidents;
    this.choice = choice;
    this.onChange = onChange;
    this.from = this.model.data.windowUs[0];
    this.to = this.model.data.windowUs[1];
    this.span = this.to - this.from;
    const canvas = this.canvas = /** @type {HTMLCanvasElement} */ (element('strip'));
    /** @type {?number} */
    let anchor = null;
    canvas.addEventListener('pointerdown', (event) => {
      anchor = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (anchor === null) return;
      this.choosePixels(anchor, event.offsetX);
      this.draw();
    });
    canvas.addEventListener('pointerup', (event) => {
      if (anchor === null) return;
      this.choosePixels(anchor, event.offsetX);
      anchor = null;
      onChange();
    });
    canvas.addEventListener('keydown', (event) => this.press(event));
  }

  /** @param {number} a @param {number} b in microseconds */
  choose(a, b) {
    const [from, to] = [a, b].map((time) => Math.min(Math.max(time, this.from), this.to)).sort((x, y) => x - y);
    this.choice.range = from < to ? [from, to] : null;
  }

  /** A click without a drag clears the range. @param {number} a @param {number} b */
  choosePixels(a, b) {
    const scale = this.span / this.canvas.clientWidth;
    this.choose(this.from + a * scale, this.from + (Math.abs(a - b) < 3 ? a : b) * scale);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.key !== 'ArrowLeft' && event.key !== 'ArrowRight') return;
    event.stopPropagation();
    const { range } = this.choice, step = this.span / KEY_STEPS * (event.key === 'ArrowLeft' ? -1 : 1);
    if (range) this.choose(range[0] + (event.shiftKey ? 0 : step), range[1] + step);
    else this.choose(this.from, this.from + Math.abs(step));
    this.onChange();
  }

  /** The running time in each bar, under the chosen thread, label and steps. @param {number} count */
  bars(count) {
    const { events } = this.model.data, { thread } = this.choice;
    const bars = new Float64Array(count);
    for (let at = 0; at < events.length; at += EVENT_FIELDS) {
      if (!events[at + 2] || this.model.state(at) || !this.model.shows(at) || (thread >= 0 && events[at + 1] !== thread)) continue;
      bars[Math.min(Math.floor((events[at + 2] - 1 - this.from) / this.span * count), count - 1)] += events[at + 3];
    }
    return bars;
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    const context = freshContext(this.canvas), { range } = this.choice;
    const width = this.canvas.clientWidth, height = this.canvas.clientHeight - AXIS_HEIGHT;
    const bars = this.bars(Math.max(Math.floor(width / BAR_WIDTH), 1)), pitch = width / bars.length;
    const most = Math.max(...bars) || 1;
    const place = (/** @type {number} */ time) => (time - this.from) / this.span * width;
    const [from, to] = (range ?? [this.from, this.to]).map(place);
    context.fillStyle = themeColor(range ? 'wash' : 'panel');
    context.fillRect(from, 0, to - from, height);
    context.fillStyle = themeColor('accent');
    bars.forEach((value, index) => {
      const x = index * pitch, size = value / most * (height - (this.incidents.length ? 9 : 2));
      context.globalAlpha = x + pitch > from && x < to ? 0.65 : 0.2;
      context.fillRect(x, height - size, pitch - 1, size);
    });
    context.globalAlpha = 1;
    const colors = [themeColor('stall'), themeColor('burst')];
    for (const { start, end, kind } of this.incidents.slice(0, MAX_INCIDENTS)) {
      context.fillStyle = colors[kind - MARK.stall];
      context.fillRect(place(start), (MARK.burst - kind) * 4, Math.max(place(end) - place(start), 3), 4);
    }
    context.fillStyle = themeColor('faint');
    context.font = '11px system-ui, sans-serif';
    const ticks = Math.max(Math.floor(width / 200), 1);
    for (let tick = 0; tick <= ticks; tick++) {
      context.textAlign = tick === 0 ? 'left' : tick === ticks ? 'right' : 'center';
      context.fillText(formatAmount((this.from + this.span * tick / ticks) * 1000, 'nanoseconds'), width * tick / ticks, height + 12);
    }
  }
}
