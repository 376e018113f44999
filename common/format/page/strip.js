// Activity over time, on which a range can be chosen.
'use strict';

const AXIS_HEIGHT = 15;
const BAR_WIDTH = 6;
const KEY_STEPS = 20;

class Strip {
  /** @param {Model} model @param {Choice} choice @param {() => void} onChange */
  constructor(model, choice, onChange) {
    this.model = model;
    this.choice = choice;
    this.onChange = onChange;
    this.span = model.data.durationUs;
    const canvas = this.canvas = /** @type {HTMLCanvasElement} */ (element('strip'));
    canvas.hidden = !this.span || !model.data.events.some((value, at) => at % EVENT_FIELDS === 2 && value);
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
    const [from, to] = [a, b].map((time) => Math.min(Math.max(time, 0), this.span)).sort((x, y) => x - y);
    this.choice.range = from < to ? [from, to] : null;
  }

  /** A click without a drag clears the range. @param {number} a @param {number} b */
  choosePixels(a, b) {
    const scale = this.span / this.canvas.clientWidth;
    this.choose(a * scale, (Math.abs(a - b) < 3 ? a : b) * scale);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.key !== 'ArrowLeft' && event.key !== 'ArrowRight') return;
    event.stopPropagation();
    const { range } = this.choice, step = this.span / KEY_STEPS * (event.key === 'ArrowLeft' ? -1 : 1);
    if (range) this.choose(range[0] + (event.shiftKey ? 0 : step), range[1] + step);
    else this.choose(0, Math.abs(step));
    this.onChange();
  }

  /** The time in each bar, under the chosen thread and steps. @param {number} count */
  bars(count) {
    const { events } = this.model.data, { thread } = this.choice;
    const bars = new Float64Array(count);
    for (let at = 0; at < events.length; at += EVENT_FIELDS) {
      if (!events[at + 2] || !this.model.target[events[at]] || (thread >= 0 && events[at + 1] !== thread)) continue;
      bars[Math.min(Math.floor((events[at + 2] - 1) / this.span * count), count - 1)] += events[at + 3];
    }
    return bars;
  }

  draw() {
    if (this.canvas.hidden) return;
    const context = freshContext(this.canvas), { range } = this.choice;
    const width = this.canvas.clientWidth, height = this.canvas.clientHeight - AXIS_HEIGHT;
    const bars = this.bars(Math.max(Math.floor(width / BAR_WIDTH), 1)), pitch = width / bars.length;
    const most = Math.max(...bars) || 1;
    const [from, to] = (range ?? [0, this.span]).map((time) => time / this.span * width);
    context.fillStyle = themeColor(range ? 'wash' : 'panel');
    context.fillRect(from, 0, to - from, height);
    context.fillStyle = themeColor('accent');
    bars.forEach((value, index) => {
      const x = index * pitch, size = value / most * (height - 2);
      context.globalAlpha = x + pitch > from && x < to ? 0.65 : 0.2;
      context.fillRect(x, height - size, pitch - 1, size);
    });
    context.globalAlpha = 1;
    context.fillStyle = themeColor('faint');
    context.font = '11px system-ui, sans-serif';
    const ticks = Math.max(Math.floor(width / 200), 1);
    for (let tick = 0; tick <= ticks; tick++) {
      context.textAlign = tick === 0 ? 'left' : tick === ticks ? 'right' : 'center';
      context.fillText(formatAmount(this.span * 1000 * tick / ticks, 'nanoseconds'), width * tick / ticks, height + 12);
    }
  }
}
