// Ties the controls to the model and its views.
'use strict';

const LABEL_COLUMNS = 10;
const MAX_LABELS = 1000;

class App {
  /** @param {PageData} data */
  constructor(data) {
    this.model = new Model(data);
    /** @type {Choice} */
    this.choice = { thread: -1, label: null, range: null, steps: [] };
    this.inverted = false;
    this.search = /** @type {HTMLInputElement} */ (element('search'));
    this.threads = /** @type {HTMLSelectElement} */ (element('thread'));
    this.labels = /** @type {HTMLSelectElement} */ (element('label'));
    this.flame = new Flame(this.model, (box) => this.select(box));
    this.table = new FunctionTable(this.model, (row) => this.select(row));
    this.chronicle = new Chronicle(this.model);
    this.strip = new Strip(this.chronicle, this.choice, () => this.update());
    this.tracks = new Tracks(this.chronicle, this.choice, () => this.update());
    element('time').hidden = !this.strip.span || !this.chronicle.lives.length;
    document.documentElement.classList.toggle('dark', matchMedia('(prefers-color-scheme: dark)').matches);
    this.showHeading();
    this.listLabels(this.listThreads());
    this.listIncidents();
    this.listen();
    this.update();
    this.everything = this.model.total[0];
    element('graph').focus();
  }

  showHeading() {
    const { heading, diff } = this.model.data, [title, ...lines] = heading.trimEnd().split('\n');
    document.title = element('title').textContent = title;
    for (const line of lines) {
      append(element('facts'), 'dt', line.slice(0, LABEL_COLUMNS).trim());
      append(element('facts'), 'dd', line.slice(LABEL_COLUMNS));
    }
    if (!diff) return;
    document.body.classList.add('diff');
    append(element('legend'), 'b', 'Red').className = 'more';
    element('legend').append(' grew, ');
    append(element('legend'), 'b', 'blue').className = 'less';
    element('legend').append(' shrank, grey is noise. Width is both profiles together.');
  }

  /** @returns {number} the weight of all */
  listThreads() {
    const { events, threads, diff } = this.model.data;
    const rows = threads.map((name, thread) => ({ name, thread, weight: 0 }));
    for (let at = 0; at < events.length; at += EVENT_FIELDS) rows[events[at + 1]].weight += events[at + 3];
    const busy = rows.filter((row) => row.weight).sort((a, b) => b.weight - a.weight);
    const whole = busy.reduce((sum, row) => sum + row.weight, 0);
    this.threads.add(new Option(`All ${busy.length} threads`, '-1'));
    for (const { name, thread, weight } of busy)
      this.threads.add(new Option(`${formatShare(weight, whole)}  ${name}`, String(thread)));
    this.threads.hidden = busy.length < 2 || diff !== null;
    return whole;
  }

  /** @param {number} whole */
  listLabels(whole) {
    const totals = this.model.labelTotals().slice(0, MAX_LABELS);
    this.labels.add(new Option('Any label', ''));
    for (const [label, weight] of totals) this.labels.add(new Option(`${formatShare(weight, whole)}  ${label}`, label));
    this.labels.hidden = !totals.length;
    this.labels.addEventListener('change', () => {
      this.choice.label = this.labels.value || null;
      this.update();
    });
  }

  listIncidents() {
    const { incidents } = this.chronicle, list = /** @type {HTMLSelectElement} */ (element('incident'));
    list.add(new Option(`Bursts and stalls (${incidents.length})`));
    for (const mark of incidents.slice(0, MAX_INCIDENTS)) list.add(new Option(describeMark(this.model.data, mark)));
    list.hidden = !incidents.length;
    list.addEventListener('change', () => {
      if (list.selectedIndex) this.tracks.zoomTo(incidents[list.selectedIndex - 1]);
    });
  }

  listen() {
    /** Each action with its button and its key. @type {[string, string, () => void][]} */
    const actions = [
      ['flame-button', '', () => this.orient(false)],
      ['icicle-button', '', () => this.orient(true)],
      ['', 'o', () => this.orient(!this.flame.icicle)],
      ['invert', 'i', () => { this.inverted = !this.inverted; this.update(); }],
      ['tracks-button', 't', () => { element('tracks').toggleAttribute('hidden'); this.showControls(); this.draw(); }],
      ['focus', 'f', () => this.addStep(false)],
      ['exclude', 'x', () => this.addStep(true)],
      ['', 'u', () => { this.choice.steps.pop(); this.update(); }],
      ['restore', 'r', () => this.restore()],
      ['theme', 'd', () => { document.documentElement.classList.toggle('dark'); this.draw(); }],
      ['help-button', '?', () => /** @type {HTMLDialogElement} */ (element('help')).showModal()],
      ['', '/', () => this.search.select()],
      ['', 'Escape', () => this.back()],
    ];
    for (const [id, , act] of actions) if (id) element(id).addEventListener('click', act);
    document.addEventListener('keydown', (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || element('help').hasAttribute('open')) return;
      const act = this.localAction(event) ?? actions.find(([, key]) => key === event.key)?.[2];
      if (!act || event.target instanceof HTMLSelectElement) return;
      if (event.target === this.search && event.key !== 'Escape' && event.key !== 'Enter') return;
      event.preventDefault();
      act();
    });
    this.search.addEventListener('input', () => this.find());
    this.threads.addEventListener('change', () => {
      this.choice.thread = Number(this.threads.value);
      this.tracks.reveal(this.choice.thread);
      this.update();
    });
    new ResizeObserver(() => this.draw()).observe(element('graph'));
  }

  /** What a key does that depends on where the focus is. @param {KeyboardEvent} event */
  localAction({ key, target }) {
    if (target === this.search && key === 'Enter') return () => element('graph').focus();
    if (target instanceof HTMLTableRowElement && (key === 'ArrowUp' || key === 'ArrowDown')) {
      const next = key === 'ArrowUp' ? target.previousElementSibling : target.nextElementSibling;
      return () => /** @type {?HTMLElement} */ (next)?.focus();
    }
    if (key.startsWith('Arrow')) return () => this.flame.move(key);
    return key === 'Enter' && !(target instanceof HTMLButtonElement) ? () => this.flame.zoom(this.flame.cursor) : null;
  }

  back() {
    let root = this.flame.zoomed;
    while (root.parent) root = root.parent;
    if (root !== this.flame.zoomed && document.activeElement !== this.search) return this.flame.zoom(root);
    this.search.value = '';
    element('graph').focus();
    this.find();
  }

  /** @param {boolean} icicle */
  orient(icicle) {
    this.flame.icicle = icicle;
    this.flame.show(this.flame.zoomed);
    this.showControls();
  }

  /** @param {boolean} exclude */
  addStep(exclude) {
    const { steps } = this.choice, fn = this.flame.selectedFn;
    if (!this.canStep() || steps.some((step) => step.fn === fn && step.exclude === exclude)) return;
    steps.push({ exclude, fn });
    this.update();
  }

  canStep() {
    return this.flame.selectedFn >= 0 && this.flame.selectedFn < this.model.excludedFn;
  }

  restore() {
    Object.assign(this.choice, { thread: -1, label: null, range: null, steps: [] });
    this.update();
  }

  /** @param {?Row} row */
  select(row) {
    this.flame.selectedFn = row ? row.fn : -1;
    this.table.select(this.flame.selectedFn);
    element('details').textContent = row ? describe(this.model, row).join('  \u00b7  ')
      : 'Click a box to zoom in, and press Esc to zoom out. Select a function to focus on it or exclude it.';
    this.showControls();
    this.flame.draw();
  }

  /** @param {string} text */
  static matcher(text) {
    if (text.length > 2 && text.startsWith('/') && text.endsWith('/')) {
      const pattern = new RegExp(text.slice(1, -1), 'i');
      return (/** @type {string} */ name) => pattern.test(name);
    }
    return (/** @type {string} */ name) => name.toLowerCase().includes(text.toLowerCase());
  }

  find() {
    const { model } = this;
    let marks = null, verdict = '';
    try {
      if (this.search.value) {
        const matches = App.matcher(this.search.value);
        marks = Uint8Array.from(model.data.functions, ([name], fn) => Number(fn !== model.rootFn && matches(name)));
        verdict = `${formatShare(model.matched(marks), model.total[0])} matched`;
      }
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      verdict = 'Not a regular expression';
    }
    element('matched').textContent = verdict;
    this.flame.marks = this.table.marks = marks;
    this.table.draw();
    this.flame.draw();
  }

  showControls() {
    const { choice, flame } = this;
    const pressed = { 'flame-button': !flame.icicle, 'icicle-button': flame.icicle, invert: this.inverted,
                      'tracks-button': !element('tracks').hidden };
    for (const [id, on] of Object.entries(pressed)) element(id).setAttribute('aria-pressed', String(on));
    for (const id of ['focus', 'exclude']) element(id).toggleAttribute('disabled', !this.canStep());
    element('restore').toggleAttribute('disabled', !choice.steps.length && !choice.range && choice.thread < 0 && !choice.label);
    this.threads.value = String(choice.thread);
    this.labels.value = choice.label ?? '';
    if (!choice.range) /** @type {HTMLSelectElement} */ (element('incident')).selectedIndex = 0;
  }

  showChoice() {
    const { model, choice } = this, { unit, diff } = model.data, total = model.total[0];
    const share = total < this.everything ? `, ${formatShare(total, this.everything)} of all` : '';
    element('total').textContent = diff ? describe(model, model.root(false))[1]
      : `${formatAmount(total, unit)}${unit === 'samples' ? ' samples' : ''}${share}`;
    element('steps').replaceChildren();
    /** @param {string} text @param {() => void} remove */
    const chip = (text, remove) => append(element('steps'), 'button', `\u00d7  ${text}`).addEventListener('click', () => {
      remove();
      this.update();
    });
    if (choice.range) {
      const [from, to] = choice.range;
      chip(`${formatClock(model.data, from)} to ${formatClock(model.data, to)} (${formatAmount((to - from) * 1000, 'nanoseconds')})`,
           () => { choice.range = null; });
    }
    choice.steps.forEach(({ exclude, fn }, index) =>
      chip(`${exclude ? 'Exclude' : 'Focus'} ${model.name(fn)}`, () => choice.steps.splice(index, 1)));
  }

  update() {
    this.model.select(this.choice);
    this.table.rows = this.model.functions();
    this.showChoice();
    this.flame.show(this.model.root(this.inverted));
    this.select(null);
    this.find();
    this.strip.draw();
    this.tracks.draw();
  }

  draw() {
    this.flame.resize();
    this.flame.draw();
    this.strip.draw();
    this.tracks.draw();
  }
}

const app = new App(JSON.parse(element('data').textContent ?? ''));
