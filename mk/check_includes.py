"""Checks that the #include lines of the given files follow the layout."""

import os
import re
import sys

# What the files of a folder may include, besides one another. A name that ends in a slash is a
# folder with all that is below it; any other is one header. Lower layers come first. The nearest
# folder above a file decides, and a file for which there is none fails.
ALLOWED = {
    "include/": "",
    "itt/": "include/",

    "common/abi/": "",
    "common/base/": "",
    "common/unwind/": "common/abi/",
    "common/protocol/": "common/base/",
    "common/profile/": "common/base/ common/symbols/demangle.h",
    "common/symbols/": "common/abi/ common/base/ common/unwind/ common/profile/",
    "common/view/": "common/base/ common/profile/",
    "common/format/": "common/base/ common/profile/ common/view/ common/symbols/cursor.h",
    "common/history/": "common/base/ common/profile/ common/view/ common/format/",
    "cli/": "common/",

    "daemon/agent/": "common/abi/ common/unwind/",
    "daemon/target/": "common/abi/ common/base/",
    "daemon/recording/": "common/ daemon/target/",
    "daemon/markers/": "common/ daemon/target/ daemon/recording/ include/",
    "daemon/engine/": "common/ daemon/target/ daemon/recording/",
    "daemon/engine/bpf/": "common/ daemon/target/ daemon/recording/ daemon/markers/markers.h "
                          "daemon/engine/engine.h",
    "daemon/engine/signal/": "common/ daemon/target/ daemon/recording/ daemon/markers/markers.h "
                             "daemon/engine/engine.h",
    "daemon/heap/": "common/ daemon/target/ daemon/recording/ daemon/engine/engine.h "
                    "daemon/engine/signal/",
    "daemon/wall/": "common/ daemon/target/ daemon/recording/ daemon/markers/markers.h "
                    "daemon/engine/engine.h",
    "daemon/profiler/": "common/ daemon/target/ daemon/recording/ daemon/markers/ daemon/engine/ "
                        "daemon/heap/ daemon/wall/",

    "daemon/service/": "common/ daemon/target/ daemon/profiler/profiler.h",
    "daemon/server/": "common/ daemon/target/ daemon/profiler/profiler.h daemon/service/",
    "daemon/push/": "common/ daemon/service/",
    "daemon/http/": "common/ daemon/target/ daemon/profiler/profiler.h daemon/service/ "
                    "daemon/server/workers.h daemon/push/push.h",
    "daemon/command/": "common/ daemon/target/ daemon/recording/ daemon/markers/ "
                       "daemon/engine/engine.h daemon/profiler/profiler.h daemon/server/",
}
# Files that join layers, and what each may include on top of what its folder may.
JOINTS = {
    "daemon/main.c": "common/ daemon/command/ daemon/service/",
    "daemon/service/consumers.c": "daemon/http/http.h daemon/push/push.h",
}
INCLUDE = re.compile(r'\s*#\s*include\s+'
                     r'(?:"|ARCH_HEADER\(|<(?=common/|daemon/|cli/|tests/))([^">)]+)')


def allowed_in(path):
    folder = max((folder for folder in ALLOWED if path.startswith(folder)), key=len, default=None)
    own = [folder, *ALLOWED[folder].split()] if folder else []
    return (*own, *JOINTS.get(path, "").split())


def violations(path):
    allowed = allowed_in(path)
    if not allowed:
        yield f"{path}: give {os.path.dirname(path)}/ its place in {__file__}"
        return
    with open(path, encoding="utf-8") as source:
        for number, line in enumerate(source, 1):
            match = INCLUDE.match(line)
            if match and (".." in match[1] or not match[1].startswith(allowed)):
                yield f"{path}:{number}: includes {match[1]}; allowed: {', '.join(allowed)}"


if __name__ == "__main__":
    found = [violation for path in sys.argv[1:] for violation in violations(path)]
    sys.exit("\n".join(found) or None)
