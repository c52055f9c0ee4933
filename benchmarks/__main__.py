"""Runs every benchmark of speed, each in a process of its own."""

import subprocess
import sys

NAMES = "kernel interpreter parsing completion mapping cluster whole_tables files documents"

subprocess.run([sys.executable, "-m", "compileall", "-q", "kedi", "kedi_kernel", "kedi_lang"], check=True)
for name in NAMES.split():
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
