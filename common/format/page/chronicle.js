// What happened when, thread by thread. Nothing here touches the page. Times are in microseconds.
'use strict';

/**
 * A marker, a stall or a burst. `thread` is -1 for one from outside, `node` 0 without a stack.
 * @typedef {{start: number, end: number, thread: number, name: string, node: number, kind: number}} Mark
 */

/**
 * `first` and `end` enclose its timed events. `lanes` hold its marks, each in the order of time.
 * @typedef {{thread: number, first: number, end: number, running: number, worst: number, lanes: Mark[][]}} Life
 */

const MARK_FIELDS = 6;
const MEMORY_FIELDS = 3;
const MARK = { instant: 0, interval: 1, unfinished: 2, stall: 3, burst: 4 };
const MAX_NESTING = 4; // deeper intervals share the last lane

class Chronicle {
  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    const { threads, events } = model.data;
    /** @param {number} thread @returns {Life} */
    const empty = (thread) => ({ thread, first: 0, end: 0, running: 0, worst: 0, lanes: [] });
    const lives = threads.map((_, thread) => empty(thread));
    for (let at = 0; at < events.length; at += EVENT_FIELDS) {
      if (!events[at + 2]) continue;
      const life = lives[events[at + 1]];
      if (!life.end) life.first = at;
      life.end = at + EVENT_FIELDS;
      if (model.state(at) === STATE.running) life.running += events[at + 3];
    }
    const marks = this.readMarks(), outside = empty(-1);
    /** The stalls and bursts, the longest first. */
    this.incidents = marks.filter((mark) => mark.kind >= MARK.stall).sort((a, b) => (b.end - b.start) - (a.end - a.start));
    /** @type {Map<Life, Mark[]>} */
    const owned = new Map();
    for (const mark of marks) {
      const life = lives[mark.thread] ?? outside;
      if (!owned.get(life)?.push(mark)) owned.set(life, [mark]);
      if (mark.kind >= MARK.stall) life.worst = Math.max(life.worst, mark.end - mark.start);
    }
    for (const [life, own] of owned) life.lanes = Chronicle.layOut(own);
    lives.sort((a, b) => b.worst - a.worst || b.running - a.running || b.lanes.length - a.lanes.length);
    /** Those with something to show; first where something went wrong, then the busiest. */
    this.lives = [outside, ...lives].filter((life) => life.end || life.lanes.length);
  }

  /** @returns {Mark[]} outer ones before inner ones */
  readMarks() {
    const { marks, markNames } = this.model.data, read = [];
    for (let at = 0; at < marks.length; at += MARK_FIELDS) {
      const kind = marks[at + 5];
      read.push({ start: marks[at], end: marks[at] + marks[at + 1], thread: marks[at + 2] - 1, node: marks[at + 4], kind,
                  name: kind === MARK.burst ? this.model.name(marks[at + 3]) : markNames[marks[at + 3]] });
    }
    return read.sort((a, b) => a.start - b.start || b.end - a.end);
  }

  /** A lane for bursts, one for stalls, and one for each level of nesting. @param {Mark[]} marks */
  static layOut(marks) {
    /** @type {Mark[][]} */
    const lanes = Array.from({ length: 2 + MAX_NESTING }, () => []);
    const ends = new Array(MAX_NESTING).fill(0);
    for (const mark of marks) {
      if (mark.kind >= MARK.stall) {
        lanes[MARK.burst - mark.kind].push(mark);
        continue;
      }
      let depth = 0;
      while (depth < MAX_NESTING - 1 && ends[depth] > mark.start) depth++;
      ends[depth] = mark.end;
      lanes[2 + depth].push(mark);
    }
    return lanes.filter((lane) => lane.length);
  }

  /** The first of its events that may reach `time`. @param {Life} life @param {number} time */
  seek({ first, end }, time) {
    let low = first / EVENT_FIELDS, high = end / EVENT_FIELDS;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.model.data.events[middle * EVENT_FIELDS + 2] - 1 < time) low = middle + 1;
      else high = middle;
    }
    // A wait begins at its time, and the samples that are taken as it begins may follow it.
    return Math.max((low - 4) * EVENT_FIELDS, first);
  }

  /**
   * How much of each column each state fills. A fourth list has the running time that is not chosen.
   * @param {Life} life @param {[number, number]} range @param {number} count
   */
  levels(life, [from, to], count) {
    const { model } = this, { events, unit } = model.data, scale = count / (to - from);
    const levels = Array.from({ length: 4 }, () => new Float32Array(count));
    for (let at = this.seek(life, from); at < life.end; at += EVENT_FIELDS) {
      const left = (model.start(at) - from) * scale, right = (model.end(at) - from) * scale;
      if (left >= count) break;
      const state = model.state(at), shown = model.shows(at);
      if (!shown && state !== STATE.running) continue;
      const level = levels[shown ? state : 3];
      if (unit !== 'nanoseconds' && left >= 0) level[Math.floor(left)] += events[at + 3];
      for (let column = Math.max(Math.floor(left), 0); column < Math.min(right, count) && left < right; column++)
        level[column] += Math.min(right, column + 1) - Math.max(left, column);
    }
    const most = unit === 'nanoseconds' ? 1 : Math.max(...levels[0], ...levels[3], 1);
    return most === 1 ? levels : levels.map((level) => level.map((value) => value / most));
  }

  /** Its event nearest to `time`, or -1. @param {Life} life @param {number} time @param {number} reach */
  eventAt(life, time, reach) {
    let best = -1;
    for (let at = this.seek(life, time - reach); at < life.end && this.model.start(at) <= time + reach; at += EVENT_FIELDS) {
      const distance = Math.max(this.model.start(at) - time, time - this.model.end(at), 0);
      if (distance <= reach) [best, reach] = [at, distance];
    }
    return best;
  }

  /** RSS and USS at that time. @param {number} time */
  memoryAt(time) {
    const { memory } = this.model.data;
    let at = 0;
    while (at + MEMORY_FIELDS < memory.length && memory[at + MEMORY_FIELDS] <= time) at += MEMORY_FIELDS;
    return [memory[at + 1], memory[at + 2]];
  }
}
