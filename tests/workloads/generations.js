// Compiles, runs and drops one function after another, so that V8 reuses their addresses.
// It needs --expose-gc, talks as workload.h describes, and answers a step with "done".
const vm = require("vm");
const GENERATIONS = 8;

function runGeneration(number) {
  const source = `(function work${number}() {
    let sum = 0;
    for (let i = 0; i < 20000; i++) sum = (sum * 31 + i) | 0;
    return sum;
  })`;
  const work = vm.runInThisContext(source, { filename: "generated.js" });
  const calls = new Array(50).fill(0);
  // By way of Reflect.apply, which keeps V8 from inlining the built-in function.
  const method = number % 2 ? calls.map : calls.forEach;
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 80000; )
    Reflect.apply(method, calls, [work]);
}

// Busy until the first step, so that there is something to sample.
const idling = setInterval(() => new Array(1e5).fill(0), 0);

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", () => {
    clearInterval(idling);
    for (let number = 0; number < GENERATIONS; number++) {
      runGeneration(number);
      gc();
      gc();
    }
    console.log(`generations=${GENERATIONS}\ndone`);
  })
  .on("close", () => console.log("ok"));
console.log("ready");
