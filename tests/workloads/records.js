// Encodes, sorts and, on libuv's pool, compresses records.
// It talks as workload.h describes, and answers each step with "alive".
const crypto = require("crypto");
const readline = require("readline");
const deflate = require("util").promisify(require("zlib").deflate);

async function digest() {
  const records = Array.from({ length: 5000 }, (_, id) => ({ id, key: (id * 7919) % 5003 }));
  const ordered = JSON.parse(JSON.stringify(records)).sort((a, b) => a.key - b.key);
  const packed = await deflate(JSON.stringify(ordered));
  return crypto.createHash("sha256").update(packed).digest("hex");
}

async function main() {
  let steps = 0;
  let finished = false;
  readline
    .createInterface({ input: process.stdin })
    .on("line", () => steps++)
    .on("close", () => (finished = true));

  const expected = await digest();
  console.log("ready");
  while (!finished) {
    if ((await digest()) !== expected) {
      console.log("FAIL: the digest changed");
      process.exit(1);
    }
    for (; steps > 0; steps--) console.log("alive");
  }
  console.log("ok");
}

main();
