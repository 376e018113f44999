// The flame graph. Only the rows in view, and boxes wide enough to see, are drawn.
'use strict';

const ROW_HEIGHT = 19;
const MIN_BOX_WIDTH = 0.4;
const MIN_LABEL_WIDTH = 28;
const MAX_EXTENT = 1e7; // browsers cannot scroll much further

class Flame {
  /** @param {Model} model @param {(box: Box) => void} onSelect */
  constructor(model, onSelect) {
    this.model = model;
    this.onSelect = onSelect;
    this.scroller = element('graph');
    this.canvas = /** @type {HTMLCanvasElement} */ (element('flame'));
    this.icicle = false;
    this.zoomed = this.cursor = model.root(false);
    /** The function to outline, and those that the search found. */
    this.selectedFn = -1;
    /** @type {?Uint8Array} */
    this.marks = null;
    /** @type {{box: Box, x: number, y: number, width: number}[]} */
    this.drawn = [];
    /** @type {Map<number, string>} */
    this.colors = new Map();
    this.dark = false;
    this.scroller.addEventListener('scroll', () => this.draw());
    this.canvas.addEventListener('mousemove', (event) => this.hover(event));
    this.canvas.addEventListener('mouseleave', () => { element('tooltip').hidden = true; });
    this.canvas.addEventListener('click', (event) => {
      const box = this.boxAt(event);
      if (box) this.zoom(box);
    });
  }

  /** @param {Box} root */
  show(root) {
    this.zoomed = this.cursor = root;
    this.resize();
    this.scroller.scrollTop = this.icicle ? 0 : this.extent();
    this.draw();
  }

  extent() {
    return Math.min(Math.max(this.model.height * ROW_HEIGHT + 8, this.scroller.clientHeight), MAX_EXTENT);
  }

  resize() {
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    element('extent').style.height = `${this.extent()}px`;
  }

  /** The top of a row within all that can be scrolled. @param {number} depth */
  rowTop(depth) {
    return this.icicle ? 4 + depth * ROW_HEIGHT : this.extent() - 4 - (depth + 1) * ROW_HEIGHT;
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = box;
    this.moveTo(box);
  }

  /** @param {Box} box */
  moveTo(box) {
    this.cursor = box;
    if (box.depth < this.zoomed.depth) this.zoomed = box;
    const top = this.rowTop(box.depth), { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.onSelect(box);
  }

  /** @param {string} key an arrow */
  move(key) {
    const { cursor, model } = this;
    /** @type {?Box | undefined} */
    let next = cursor.parent;
    if (key === 'ArrowLeft' || key === 'ArrowRight') {
      const siblings = cursor.parent ? model.children(cursor.parent) : [];
      next = siblings[siblings.indexOf(cursor) + (key === 'ArrowLeft' ? -1 : 1)];
      if (next && cursor === this.zoomed) this.zoomed = next;
    } else if ((key === 'ArrowDown') === this.icicle) {
      const children = model.children(cursor);
      next = children.reduce((best, child) => child.total > best.total ? child : best, children[0]);
    }
    if (next) this.moveTo(next);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    return this.drawn.find(({ x, y, width }) =>
      offsetX >= x && offsetX < x + width && offsetY >= y && offsetY < y + ROW_HEIGHT)?.box;
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const box = this.boxAt(event);
    this.canvas.style.cursor = box ? 'pointer' : '';
    showTooltip(event, box ? describe(this.model, box) : []);
  }

  /** @param {number} hue @param {number} saturation @param {number} lightness as on a light page */
  shade(hue, saturation, lightness) {
    return this.dark ? `hsl(${hue} ${saturation * 0.65}% ${(100 - lightness) * 0.6 + 17}%)`
      : `hsl(${hue} ${saturation}% ${lightness}%)`;
  }

  /** Warm for named code, by module and then by name; grey for what is no code. @param {number} fn */
  functionColor(fn) {
    const [name, module, kind] = this.model.data.functions[fn];
    if (kind === KIND.synthetic && name.startsWith('[blocked')) return this.shade(213, 55, 85);
    if (kind === KIND.synthetic) return this.shade(220, 10, 84);
    if (kind === KIND.kernel) return this.shade(195 + hashText(name) % 20, 62, 74);
    const hue = 10 + (module ? hashText(module) % 4 * 9 + hashText(name) % 12 : hashText(name) % 38);
    return this.shade(hue, kind === KIND.unnamed ? 48 : 92, (kind === KIND.unnamed ? 76 : 68) + hashText(name) % 8);
  }

  /** @param {Box} box */
  color(box) {
    if (this.marks) return this.marks[box.fn] ? this.shade(290, 80, 72) : this.shade(30, 22, 88);
    if (this.model.data.diff) {
      const { before, after, change, significant } = this.model.compare(box.fn, box.total, box.totalBefore);
      const strength = Math.abs(change) / Math.max(before, after);
      return significant ? this.shade(change > 0 ? 2 : 213, 88, 90 - 26 * strength) : this.shade(220, 8, 88);
    }
    if (!this.colors.has(box.fn)) this.colors.set(box.fn, this.functionColor(box.fn));
    return /** @type {string} */ (this.colors.get(box.fn));
  }

  /** Finds what is in view. @param {number} width @param {number} height */
  layOut(width, height) {
    const { zoomed, model } = this;
    const scale = width / zoomed.total, first = this.rowTop(0) - this.scroller.scrollTop;
    const step = this.icicle ? ROW_HEIGHT : -ROW_HEIGHT;
    /** @param {Box} box @param {number} x @param {number} size @returns {boolean} whether children can be in view */
    const place = (box, x, size) => {
      const y = first + box.depth * step;
      if (y > -ROW_HEIGHT && y < height) this.drawn.push({ box, x, y, width: size });
      return this.icicle ? y < height : y > 0;
    };
    this.drawn = [];
    for (let box = zoomed.parent; box; box = box.parent) place(box, 0, width);
    const pending = zoomed.total ? [zoomed] : [];
    for (let box = pending.pop(); box; box = pending.pop()) {
      if (!place(box, (box.start - zoomed.start) * scale, box.total * scale)) continue;
      for (const child of model.children(box)) if (child.total * scale >= MIN_BOX_WIDTH) pending.push(child);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {string} name @param {number} room */
  static fit(context, name, room) {
    let text = name.slice(0, Math.ceil(room / 3));
    for (let width; text && (width = context.measureText(text === name ? text : `${text}\u2026`).width) > room;)
      text = text.slice(0, Math.min(text.length - 1, Math.floor(text.length * room / width)));
    return text === name ? text : `${text}\u2026`;
  }

  draw() {
    const dark = document.documentElement.classList.contains('dark');
    if (dark !== this.dark) this.colors.clear();
    this.dark = dark;
    const context = freshContext(this.canvas), ink = themeColor('text');
    this.layOut(this.canvas.clientWidth, this.canvas.clientHeight);
    context.fillStyle = context.strokeStyle = ink;
    if (!this.zoomed.total) context.fillText('No samples here.', 4, 24);
    for (const { box, x, y, width } of this.drawn) {
      context.globalAlpha = box.depth < this.zoomed.depth ? 0.55 : 1;
      context.fillStyle = this.color(box);
      context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
      if (box.fn === this.selectedFn) {
        context.lineWidth = box === this.cursor ? 2 : 1;
        context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 0.5), ROW_HEIGHT - 2);
      }
      if (width < MIN_LABEL_WIDTH) continue;
      context.fillStyle = ink;
      context.fillText(Flame.fit(context, dropScopes(this.model.name(box.fn), width - 8), width - 8), x + 4, y + 13);
    }
  }
}
