"""Encodes, compresses, searches and sorts records. It talks as workload.h describes, and answers
each step with "alive"."""

import json
import os
import re
import select
import sys
import zlib


def digest():
    records = [{"id": i, "name": f"user {i * 7919 % 1009}", "tags": [i % 7, str(i)]}
               for i in range(2000)]
    text = zlib.decompress(zlib.compress(json.dumps(records).encode(), 1)).decode()
    ordered = sorted(json.loads(text), key=lambda record: record["name"])
    return len(re.findall(r"user \d*7\b", text)), zlib.crc32(repr(ordered).encode())


def main():
    expected = digest()
    print("ready", flush=True)
    while True:
        if digest() != expected:
            print("FAIL: the digest changed")
            return 1
        if select.select([0], [], [], 0)[0]:
            if not os.read(0, 1):
                print("ok")
                return 0
            print("alive", flush=True)


if __name__ == "__main__":
    sys.exit(main())
