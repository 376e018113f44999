// Figures as text, and the few ways in which the page makes elements. Names only ever become text.
'use strict';

const CHARACTER_WIDTH = 7; // in pixels, on average

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {HTMLElement} parent @param {string} tag @param {string} [text] */
function append(parent, tag, text = '') {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

/** Sizes a canvas to the screen's pixels, and clears it. @param {HTMLCanvasElement} canvas */
function freshContext(canvas) {
  const ratio = window.devicePixelRatio;
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = canvas.clientHeight * ratio;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.scale(ratio, ratio);
  context.font = '12px system-ui, sans-serif';
  return context;
}

/** Beside the pointer; hidden if there are no lines. @param {MouseEvent} event @param {string[]} lines */
function showTooltip(event, lines) {
  const tooltip = element('tooltip');
  tooltip.hidden = !lines.length;
  if (!lines.length) return;
  tooltip.textContent = lines.join('\n');
  tooltip.style.left = '0';
  tooltip.style.left = `${Math.min(event.clientX + 14, window.innerWidth - tooltip.offsetWidth - 8)}px`;
  const below = event.clientY + 18;
  const fits = below + tooltip.offsetHeight < window.innerHeight;
  tooltip.style.top = `${fits ? below : event.clientY - tooltip.offsetHeight - 10}px`;
}

/** For a colour that a name keeps. @param {string} text */
function hashText(text) {
  return [...text.slice(-40)].reduce((sum, each) => (sum * 31 + each.charCodeAt(0)) % 9973, 7);
}

/** @param {string} name of a colour in page.css */
function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * C++ and Rust names differ at their end, so outer scopes go first where room is short.
 * @param {string} name @param {number} room in pixels
 */
function dropScopes(name, room) {
  const most = room / CHARACTER_WIDTH;
  let start = 0;
  for (let at = 0, depth = 0; at < Math.min(name.length, 1000) && name.length - start > most; at++) {
    depth += Number('<('.includes(name[at])) - Number('>)'.includes(name[at]));
    if (!depth && name.startsWith('::', at) && at + 2 < name.length) start = at + 2;
  }
  return (start && name.length - start <= most ? '\u2026' : '') + name.slice(start);
}

/** @param {number} value @param {string} unit */
function formatAmount(value, unit) {
  if (unit === 'samples') return value.toLocaleString('en', value < 1 ? { maximumSignificantDigits: 3 } : {});
  const [names, step] = unit === 'bytes' ? [['B', 'KiB', 'MiB', 'GiB'], 1024] : [['ns', '\u00b5s', 'ms', 's'], 1000];
  let index = 0;
  for (; index < 3 && value >= 999.5; index++) value /= step;
  return value ? `${value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${names[index]}` : '0';
}

/** @param {PageData} data @param {number} time in microseconds @param {number} [digits] of the fraction */
function formatClock({ clockUs }, time, digits = 3) {
  const us = Math.round(clockUs + time) % 864e8;
  return new Date(us / 1000).toISOString().slice(11, 19) + (digits ? `.${String(1e6 + us % 1e6).slice(1, 1 + digits)}` : '');
}

/** @param {PageData} data @param {Mark} mark */
function describeMark(data, { kind, name, start, end }) {
  const length = kind === MARK.instant ? '' : `${formatAmount((end - start) * 1000, 'nanoseconds')} `;
  return `${kind === MARK.burst ? 'Burst of ' : ''}${name.slice(0, 200)}: ${length}at ${formatClock(data, start)}`;
}

/** @param {number} change @param {string} unit */
function formatChange(change, unit) {
  return (change < 0 ? '\u2212' : change > 0 ? '+' : '') + formatAmount(Math.abs(change), unit);
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  return percent > 0 && percent < 0.05 ? '<0.1%' : `${percent.toFixed(1)}%`;
}

/** Lines about a function or a box. @param {Model} model @param {Cost & {fn: number}} cost */
function describe(model, cost) {
  const { unit, diff, functions } = model.data;
  const [name, module] = functions[cost.fn];
  /** @param {string} label @param {number} sum @param {number} earlier */
  const line = (label, sum, earlier) => {
    if (!diff) return `${label} ${formatAmount(sum, unit)} (${formatShare(sum, model.total[0])})`;
    const { before, after, change, margin, significant } = model.compare(cost.fn, sum, earlier);
    return `${label} ${formatAmount(before, unit)} to ${formatAmount(after, unit)}: ` +
      `${formatChange(change, unit)} \u00b1 ${formatAmount(margin, unit)}${significant ? '' : ', within sampling error'}`;
  };
  return [name.slice(0, 1000), ...(module ? [module] : []), line('Total', cost.total, cost.totalBefore),
          line('Self', cost.self, cost.selfBefore)];
}
