// The profile, and the operations on its tree. Nothing here touches the page, or recurses.
'use strict';

/**
 * @typedef {object} PageData
 * @property {string} heading a title, then lines that each begin with a label of 10 columns
 * @property {string} unit nanoseconds, samples or bytes
 * @property {number} unitWeight the weight of one of those
 * @property {[number, number]} windowUs the part of the recording that has timestamps
 * @property {number} clockUs the local time of day at the start of the recording
 * @property {[string, string, number][]} functions name, module and kind
 * @property {string[]} threads
 * @property {number[]} nodes pairs of the distance back to the parent and the function; 0 is the root
 * @property {number[]} events fives of node, thread, microseconds plus 1 (0 if unknown), weight, and
 *   the set of labels times STATES plus the state; by thread, then by time
 * @property {[number, string][]} labels the set without this label, and the label; set N is row N - 1
 * @property {number[]} marks sixes of start, length, thread plus 1, name, node and kind
 * @property {string[]} markNames except a burst's, whose name is a function
 * @property {number[]} memory threes of time, RSS and USS
 * @property {?{threadsBefore: number, per: number[], grain: number[], z: number}} diff
 */

/** @typedef {{exclude: boolean, fn: number}} Step */
/** @typedef {{thread: number, label: ?string, range: ?[number, number], steps: Step[]}} Choice */

/**
 * What something costs. In a diff, `before` is the earlier profile's part of the sum of both.
 * @typedef {{total: number, self: number, totalBefore: number, selfBefore: number}} Cost
 */

/**
 * A box of the graph. Children are worked out when they are first drawn. `calls` are the nodes
 * that it stands for; when inverted, `leaves` has the node at which each one's time was spent.
 * @typedef {Cost & {fn: number, parent: ?Box, depth: number, start: number, children: ?Box[],
 *                   calls: number[], leaves: number[]}} Box
 */

const EVENT_FIELDS = 5;
const STATES = 4; // the last, which is unknown, never has a time
const STATE = { running: 0, runnable: 1, blocked: 2 };
const Z_95 = 1.96;
const KIND = { named: 0, unnamed: 1, synthetic: 2, kernel: 3 };

class Model {
  /** @param {PageData} data */
  constructor(data) {
    this.data = data;
    this.excludedFn = data.functions.push(['[excluded]', '', KIND.synthetic]) - 1;
    this.rootFn = data.functions.push(['all', '', KIND.synthetic]) - 1;
    // One node more, for the time of excluded functions that have no caller.
    const count = data.nodes.push(data.nodes.length / 2, this.excludedFn) / 2;
    this.parent = new Uint32Array(count);
    this.fn = new Uint32Array(count).fill(this.rootFn);
    this.firstChild = new Uint32Array(count);
    this.nextSibling = new Uint32Array(count);
    for (let node = count - 1; node > 0; node--) {
      const parent = this.parent[node] = node - data.nodes[2 * node];
      this.fn[node] = data.nodes[2 * node + 1];
      this.nextSibling[node] = this.firstChild[parent];
      this.firstChild[parent] = node;
    }
    this.self = new Float64Array(count);
    this.total = new Float64Array(count);
    this.selfBefore = new Float64Array(count);
    this.totalBefore = new Float64Array(count);
    /** Where each node's time goes under the present steps; 0 if it is not shown. */
    this.target = new Uint32Array(count);
    /** For each set of labels, whether it is shown. */
    this.chosenSets = new Uint8Array(data.labels.length + 1);
    this.microsecondsPerWeight = data.unit === 'nanoseconds' ? 1e-3 : 0;
    this.height = 0;
  }

  /** Of the event that begins at that place in `events`. @param {number} at */
  state(at) {
    return this.data.events[at + 4] % STATES;
  }

  /** @param {number} at */
  labelSet(at) {
    return Math.floor(this.data.events[at + 4] / STATES);
  }

  /** A sample leads up to its time, and a wait follows it. @param {number} at */
  start(at) {
    const { events } = this.data;
    return events[at + 2] - 1 - (this.state(at) ? 0 : events[at + 3] * this.microsecondsPerWeight);
  }

  /** @param {number} at */
  end(at) {
    return this.start(at) + this.data.events[at + 3] * this.microsecondsPerWeight;
  }

  /** Whether the steps and the label leave it in. @param {number} at */
  shows(at) {
    return this.target[this.data.events[at]] > 0 && this.chosenSets[this.labelSet(at)] > 0;
  }

  /** @param {number} at */
  labelsOf(at) {
    const { labels } = this.data, names = [];
    for (let set = this.labelSet(at); set; set = labels[set - 1][0]) names.unshift(labels[set - 1][1]);
    return names;
  }

  /** Each label with its weight, the heaviest first. */
  labelTotals() {
    const { labels, events } = this.data, bySet = new Float64Array(labels.length + 1);
    for (let at = 0; labels.length && at < events.length; at += EVENT_FIELDS) bySet[this.labelSet(at)] += events[at + 3];
    /** @type {Map<string, number>} */
    const totals = new Map();
    for (let set = labels.length; set > 0; set--) {
      const [rest, name] = labels[set - 1];
      if (bySet[set]) totals.set(name, (totals.get(name) ?? 0) + bySet[set]);
      bySet[rest] += bySet[set];
    }
    return [...totals].sort((a, b) => b[1] - a[1]);
  }

  /** The part of its weight that lies in the range. @param {number} at @param {[number, number]} range */
  weightWithin(at, [from, to]) {
    const { events } = this.data, time = events[at + 2] - 1;
    if (time < 0 || !this.state(at)) return time >= from && time <= to ? events[at + 3] : 0;
    return Math.max(Math.min(this.end(at), to) - Math.max(time, from), 0) / this.microsecondsPerWeight;
  }

  /** @param {number} fn */
  name(fn) {
    return this.data.functions[fn][0];
  }

  /** @param {Step[]} steps */
  applySteps(steps) {
    const { parent, fn, target } = this;
    const excluded = new Set(steps.filter((step) => step.exclude).map((step) => step.fn));
    for (let node = 1; node < fn.length; node++) {
      const above = parent[node];
      if (target[above] !== above) target[node] = target[above];
      else target[node] = excluded.has(fn[node]) ? above || fn.length - 1 : node;
    }
    for (const step of steps.filter((each) => !each.exclude)) {
      const passed = this.passThrough((each) => each === step.fn);
      for (let node = 1; node < fn.length; node++) if (!passed[node]) target[node] = 0;
    }
  }

  /**
   * For each node, whether its stack has such a function.
   * @param {(fn: number) => boolean} test
   */
  passThrough(test) {
    const passed = new Uint8Array(this.fn.length);
    for (let node = 1; node < passed.length; node++)
      passed[node] = passed[this.parent[node]] || Number(test(this.fn[node]));
    return passed;
  }

  /** @param {Choice} choice */
  select({ thread, label, range, steps }) {
    const { events, diff, unitWeight } = this.data;
    const { parent, self, selfBefore, total, totalBefore } = this;
    this.applySteps(steps);
    this.chosenSets[0] = Number(label === null);
    this.data.labels.forEach(([rest, name], row) => { this.chosenSets[row + 1] = this.chosenSets[rest] || Number(name === label); });
    self.fill(0);
    selfBefore.fill(0);
    for (let at = 0; at < events.length; at += EVENT_FIELDS) {
      if (!this.shows(at) || (thread >= 0 && events[at + 1] !== thread)) continue;
      const node = this.target[events[at]], weight = range ? this.weightWithin(at, range) : events[at + 3];
      const before = diff !== null && events[at + 1] < diff.threadsBefore;
      const value = weight / unitWeight / (diff ? diff.per[before ? 0 : 1] : 1);
      self[node] += value;
      if (before) selfBefore[node] += value;
    }
    total.set(self);
    totalBefore.set(selfBefore);
    const below = new Uint32Array(self.length);
    for (let node = self.length - 1; node > 0; node--) {
      if (!total[node]) continue;
      total[parent[node]] += total[node];
      totalBefore[parent[node]] += totalBefore[node];
      below[parent[node]] = Math.max(below[parent[node]], below[node] + 1);
    }
    this.height = below[0] + 1;
  }

  /** The whole of what is selected. @returns {Cost} */
  whole() {
    return { total: this.total[0], totalBefore: this.totalBefore[0], self: 0, selfBefore: 0 };
  }

  /** Each function's cost; a stack counts once towards a total. @returns {(Cost & {fn: number})[]} */
  functions() {
    const rows = this.data.functions.map((_, fn) => ({ fn, total: 0, self: 0, totalBefore: 0, selfBefore: 0 }));
    const open = new Uint32Array(rows.length);
    for (let node = this.firstChild[0]; node;) {
      const row = rows[this.fn[node]];
      row.self += this.self[node];
      row.selfBefore += this.selfBefore[node];
      if (open[row.fn]++ === 0) {
        row.total += this.total[node];
        row.totalBefore += this.totalBefore[node];
      }
      let next = this.total[node] ? this.firstChild[node] : 0;
      for (; !next && node; node = this.parent[node]) {
        open[this.fn[node]]--;
        next = this.nextSibling[node];
      }
      node = next;
    }
    return rows.filter((row) => row.total > 0);
  }

  /** The time of the stacks that have a marked function. @param {Uint8Array} marks */
  matched(marks) {
    const passed = this.passThrough((fn) => marks[fn] === 1);
    return this.self.reduce((sum, value, node) => passed[node] ? sum + value : sum, 0);
  }

  /** @param {boolean} inverted @returns {Box} */
  root(inverted) {
    const leaves = [];
    for (let node = 1; inverted && node < this.self.length; node++) if (this.self[node]) leaves.push(node);
    return { ...this.whole(), fn: this.rootFn, parent: null, depth: 0, start: 0, children: null,
             calls: inverted ? leaves : [0], leaves };
  }

  /** Sorted by name, or when inverted by size. @param {Box} box */
  children(box) {
    if (box.children) return box.children;
    const inverted = box.leaves.length > 0;
    const children = inverted ? this.callers(box) : this.callees(box);
    children.sort((a, b) => (inverted && b.total - a.total) || (this.name(a.fn) < this.name(b.fn) ? -1 : 1));
    let start = box.start;
    for (const child of children) {
      child.start = start;
      start += child.total;
    }
    return box.children = children;
  }

  /** @param {Box} parent @param {number} fn @returns {Box} */
  static box(parent, fn) {
    return { total: 0, self: 0, totalBefore: 0, selfBefore: 0, fn, parent, depth: parent.depth + 1,
             start: 0, children: null, calls: [], leaves: [] };
  }

  /** @param {Box} box */
  callees(box) {
    const children = [];
    for (let node = this.firstChild[box.calls[0]]; node; node = this.nextSibling[node]) {
      if (!this.total[node]) continue;
      const child = Model.box(box, this.fn[node]);
      child.total = this.total[node];
      child.self = this.self[node];
      child.totalBefore = this.totalBefore[node];
      child.selfBefore = this.selfBefore[node];
      child.calls = [node];
      children.push(child);
    }
    return children;
  }

  /** @param {Box} box */
  callers(box) {
    /** @type {Map<number, Box>} */
    const byFunction = new Map();
    box.leaves.forEach((leaf, index) => {
      const call = box.depth ? this.parent[box.calls[index]] : leaf;
      if (!call) return;
      let child = byFunction.get(this.fn[call]);
      if (!child) byFunction.set(this.fn[call], child = Model.box(box, this.fn[call]));
      child.total += this.self[leaf];
      child.totalBefore += this.selfBefore[leaf];
      if (!box.depth) [child.self, child.selfBefore] = [child.total, child.totalBefore];
      child.calls.push(call);
      child.leaves.push(leaf);
    });
    return [...byFunction.values()];
  }

  /**
   * In a diff, the two parts of a sum, and whether their difference is more than sampling error.
   * @param {number} fn @param {number} sum @param {number} before
   */
  compare(fn, sum, before) {
    const { grain, z: functionZ } = this.data.diff ?? { grain: [0, 0], z: 0 };
    const z = fn === this.rootFn ? Z_95 : functionZ;
    const after = Math.max(sum - before, 0), change = after - before;
    const margin = z * Math.sqrt(grain[0] * Math.max(before, grain[0]) + grain[1] * Math.max(after, grain[1]));
    return { before, after, change, margin, significant: Math.abs(change) > margin };
  }
}
