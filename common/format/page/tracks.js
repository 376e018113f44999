// A track for each thread, over the chosen range. Only the rows in view are drawn.
'use strict';

const TOOLTIP_FRAMES = 10;

class Tracks {
  /** @param {Chronicle} chronicle @param {Choice} choice @param {() => void} onChange */
  constructor(chronicle, choice, onChange) {
    this.chronicle = chronicle;
    this.choice = choice;
    this.onChange = onChange;
    const { memory, events } = chronicle.model.data;
    this.scroller = element('tracks');
    const canvas = this.canvas = /** @type {HTMLCanvasElement} */ (element('track-canvas'));
    /** Where each thread's row begins, and where the last ends. */
    this.tops = [CLOCK_HEIGHT + (memory.length ? MEMORY_HEIGHT : 0)];
    chronicle.lives.forEach((life, row) => this.tops.push(this.tops[row] + TrackPainter.height(life)));
    element('track-extent').style.height = `${this.tops[this.tops.length - 1]}px`;
    const waits = events.some((value, at) => at % EVENT_FIELDS === 4 && value % STATES);
    this.states = waits ? Object.keys(STATE) : [];
    /** @type {DrawnMark[]} */
    this.drawn = [];
    /** Where a drag began, and where it is. @type {?[number, number]} */
    this.drag = null;
    this.scroller.addEventListener('scroll', () => this.draw());
    canvas.addEventListener('pointerdown', (event) => {
      this.drag = [event.offsetX, event.offsetX];
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => this.move(event));
    canvas.addEventListener('pointerup', (event) => this.release(event));
    canvas.addEventListener('pointercancel', () => { this.drag = null; this.draw(); });
    canvas.addEventListener('pointerleave', (event) => showTooltip(event, []));
  }

  range() {
    return this.choice.range ?? this.chronicle.model.data.windowUs;
  }

  /** @param {number} x */
  timeAt(x) {
    const [from, to] = this.range();
    return from + (to - from) * Math.min(Math.max((x - GUTTER) / (this.canvas.clientWidth - GUTTER), 0), 1);
  }

  /** -1 above the first. @param {number} y within all that can be scrolled */
  rowAt(y) {
    const next = this.tops.findIndex((top) => top > y);
    return (next < 0 ? this.tops.length : next) - 1;
  }

  /** @param {MouseEvent} event */
  find({ offsetX, offsetY }) {
    if (offsetY < CLOCK_HEIGHT) return {};
    const row = this.rowAt(offsetY + this.scroller.scrollTop);
    const marks = this.drawn.filter(({ x, y, width }) =>
      offsetX >= x - 2 && offsetX < x + width + 2 && offsetY >= y && offsetY < y + LANE_HEIGHT);
    return { memory: row < 0, life: this.chronicle.lives[row], mark: marks.pop()?.mark };
  }

  /** @param {number} node */
  stack(node) {
    const { model } = this.chronicle, lines = [];
    for (; node && lines.length < TOOLTIP_FRAMES; node = model.parent[node])
      lines.push(`\u2003${model.name(model.fn[node]).slice(0, 200)}`);
    return node ? [...lines, '\u2003\u2026'] : lines;
  }

  /** @param {MouseEvent} event @returns {string[]} */
  explain(event) {
    const { chronicle } = this, { model } = chronicle, { data } = model, time = this.timeAt(event.offsetX);
    const { memory, life, mark } = this.find(event);
    if (event.offsetX < GUTTER) return life && life.thread >= 0 ? [data.threads[life.thread], 'Click to choose this thread'] : [];
    if (mark) {
      const remark = mark.kind === MARK.unfinished ? ', not seen to end' : '';
      return [describeMark(data, mark) + remark, ...this.stack(mark.node)];
    }
    if (memory) {
      return [formatClock(data, time), ...chronicle.memoryAt(time).flatMap(
        (bytes, kind) => bytes ? [`${kind ? 'USS' : 'RSS'} ${formatAmount(bytes, 'bytes')}`] : [])];
    }
    const at = life ? chronicle.eventAt(life, time, this.timeAt(GUTTER + 3) - this.timeAt(GUTTER)) : -1;
    if (at < 0) return [];
    const state = data.unit === 'nanoseconds' ? ` ${Object.keys(STATE)[model.state(at)]}` : '';
    return [`${formatAmount(data.events[at + 3] / data.unitWeight, data.unit)}${state} at ${formatClock(data, model.start(at))}`,
            ...model.labelsOf(at), ...this.stack(data.events[at])];
  }

  /** @param {PointerEvent} event */
  move(event) {
    showTooltip(event, this.drag ? [] : this.explain(event));
    this.canvas.style.cursor = event.offsetX < GUTTER || this.find(event).mark ? 'pointer' : 'col-resize';
    if (!this.drag) return;
    this.drag[1] = event.offsetX;
    this.draw();
  }

  /** A drag narrows the range. A click chooses a mark's time and thread, or a thread. @param {PointerEvent} event */
  release(event) {
    if (!this.drag) return;
    const { choice } = this, { life, mark } = this.find(event), ends = [this.drag[0], event.offsetX];
    const [from, to] = ends.map((x) => this.timeAt(x)).sort((a, b) => a - b);
    this.drag = null;
    if (Math.abs(ends[0] - ends[1]) >= 3 && to - from >= 1) choice.range = [from, to];
    else if (mark && mark.start < mark.end) return this.zoomTo(mark);
    else if (life && event.offsetX < GUTTER) choice.thread = choice.thread === life.thread ? -1 : life.thread;
    else return this.draw();
    this.onChange();
  }

  /** @param {Mark} mark */
  zoomTo({ start, end, thread }) {
    Object.assign(this.choice, { range: [start, end + 1], thread });
    this.reveal(thread);
    this.onChange();
  }

  /** @param {number} thread */
  reveal(thread) {
    const row = this.chronicle.lives.findIndex((life) => life.thread === thread), { scrollTop, clientHeight } = this.scroller;
    if (row >= 0 && thread >= 0)
      this.scroller.scrollTop = Math.min(this.tops[row] - CLOCK_HEIGHT, Math.max(scrollTop, this.tops[row + 1] - clientHeight));
  }

  draw() {
    const { scrollTop, clientHeight } = this.scroller, { lives, model } = this.chronicle;
    if (!clientHeight) return;
    this.canvas.style.height = `${clientHeight}px`;
    const painter = new TrackPainter(this.chronicle, this.canvas, this.range());
    if (model.data.memory.length) painter.memory(CLOCK_HEIGHT - scrollTop);
    for (let row = Math.max(this.rowAt(scrollTop), 0); row < lives.length && this.tops[row] < scrollTop + clientHeight; row++)
      painter.life(lives[row], this.tops[row] - scrollTop, lives[row].thread >= 0 && lives[row].thread === this.choice.thread);
    painter.clock(this.states);
    this.drawn = painter.drawn;
    if (!this.drag) return;
    const [left, right] = this.drag.map((x) => Math.max(x, GUTTER));
    painter.context.globalAlpha = 0.2;
    painter.fill('text', left, 0, right - left, clientHeight);
  }
}
