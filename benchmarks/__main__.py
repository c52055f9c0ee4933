"""Runs every benchmark of speed, each in a process of its own."""

import subprocess
import sys

subprocess.run([sys.executable, "-m", "compileall", "-q", "kedi", "kedi_kernel", "kedi_lang"], check=True)
for name in ("kernel", "interpreter", "parsing", "completion", "mapping", "whole_tables", "files", "documents", "load"):
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
