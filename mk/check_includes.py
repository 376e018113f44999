"""Checks that the #include lines of the given files follow the layout."""

import re
import sys

# What each folder may include. The first folder that holds a file decides.
ALLOWED = {
    "common/abi/": ("common/abi/",),
    "common/base/": ("common/base/",),
    "common/unwind/": ("common/unwind/", "common/abi/"),
    "common/": ("common/",),
    "daemon/agent/": ("daemon/agent/", "common/abi/", "common/unwind/"),
    "daemon/markers/": ("daemon/", "common/", "include/"),
    "include/": (),
    "itt/": ("itt/", "include/"),
    "daemon/": ("daemon/", "common/"),
    "cli/": ("cli/", "common/"),
}
INCLUDE = re.compile(r'\s*#\s*include\s+'
                     r'(?:"|ARCH_HEADER\(|<(?=common/|daemon/|cli/|tests/))([^">)]+)')


def violations(path):
    allowed = next(ALLOWED[folder] for folder in ALLOWED if path.startswith(folder))
    with open(path, encoding="utf-8") as source:
        for number, line in enumerate(source, 1):
            match = INCLUDE.match(line)
            if match and (".." in match[1] or not match[1].startswith(allowed)):
                yield f"{path}:{number}: includes {match[1]}; allowed: {', '.join(allowed)}"


if __name__ == "__main__":
    found = [violation for path in sys.argv[1:] for violation in violations(path)]
    sys.exit("\n".join(found) or None)
