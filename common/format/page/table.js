// The sortable table of functions.
'use strict';

const PAGE_ROWS = 200;
const CELL_PADDING = 16;

/** @typedef {Cost & {fn: number}} Row */
/** @typedef {{title: string, key: (row: Row) => number | string, fill: (cell: HTMLElement, row: Row) => void}} Column */

class FunctionTable {
  /** @param {Model} model @param {(row: Row) => void} onSelect */
  constructor(model, onSelect) {
    this.model = model;
    this.onSelect = onSelect;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {?Uint8Array} */
    this.marks = null;
    this.selectedFn = -1;
    this.limit = PAGE_ROWS;
    this.nameRoom = 0;
    this.columns = [this.costColumn('Self', 'self', 'selfBefore'),
                    this.costColumn('Total', 'total', 'totalBefore'), this.nameColumn()];
    this.sortedBy = this.columns[0];
    this.ascending = false;
    for (const column of this.columns) {
      append(append(element('columns'), 'th'), 'button', column.title).addEventListener('click', () => {
        this.ascending = column === this.sortedBy ? !this.ascending : column.title === 'Function';
        this.sortedBy = column;
        this.draw();
      });
    }
    element('more').addEventListener('click', () => {
      this.limit *= 4;
      this.draw();
    });
  }

  /**
   * @param {string} title @param {'self' | 'total'} sum @param {'selfBefore' | 'totalBefore'} before
   * @returns {Column}
   */
  costColumn(title, sum, before) {
    const { model } = this, { unit, diff } = model.data;
    if (!diff) {
      return { title, key: (row) => row[sum], fill: (cell, row) => {
        cell.textContent = formatShare(row[sum], model.total[0]);
        cell.title = formatAmount(row[sum], unit);
      } };
    }
    return { title: `\u0394 ${title}`, key: (row) => Math.abs(row[sum] - 2 * row[before]), fill: (cell, row) => {
      const { change, significant } = model.compare(row.fn, row[sum], row[before]);
      cell.textContent = formatChange(change, unit);
      cell.className = !significant ? 'noise' : change > 0 ? 'more' : 'less';
    } };
  }

  /** @returns {Column} */
  nameColumn() {
    return { title: 'Function', key: (row) => this.model.name(row.fn).toLowerCase(), fill: (cell, row) => {
      const [name, module, kind] = this.model.data.functions[row.fn];
      cell.textContent = dropScopes(name, this.nameRoom).slice(0, 300);
      cell.title = describe(this.model, row).join('\n');
      cell.style.setProperty('--share', `${this.model.data.diff ? 0 : 100 * row.self / this.model.total[0]}%`);
      if (kind !== KIND.unnamed) append(cell, 'small', module);
    } };
  }

  /** @param {number} fn */
  select(fn) {
    this.selectedFn = fn;
    for (const line of element('rows').children)
      line.setAttribute('aria-selected', String(line.getAttribute('data-fn') === String(fn)));
  }

  draw() {
    const { marks, sortedBy } = this, sign = this.ascending ? 1 : -1;
    const rows = this.rows.filter((row) => !marks || marks[row.fn]).map((row) => ({ row, key: sortedBy.key(row) }));
    rows.sort((a, b) => a.key === b.key ? b.row.total - a.row.total : a.key < b.key ? -sign : sign);
    this.columns.forEach((column, index) => element('columns').children[index].setAttribute(
      'aria-sort', column !== sortedBy ? 'none' : this.ascending ? 'ascending' : 'descending'));
    this.nameRoom = (element('columns').lastElementChild?.clientWidth ?? 0) - CELL_PADDING;
    element('rows').replaceChildren();
    for (const { row } of rows.slice(0, this.limit)) {
      const line = append(element('rows'), 'tr');
      line.setAttribute('data-fn', String(row.fn));
      line.tabIndex = 0;
      line.addEventListener('focus', () => this.onSelect(row));
      for (const column of this.columns) column.fill(append(line, 'td'), row);
    }
    this.select(this.selectedFn);
    element('more').hidden = rows.length <= this.limit;
    element('more').textContent = `Show more of ${rows.length.toLocaleString('en')}`;
  }
}
