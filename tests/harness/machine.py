"""What differs between architectures. The files machine_ARCH.py have the same names."""

import importlib
import platform

MACHINE = importlib.import_module(f"harness.machine_{platform.machine()}")
