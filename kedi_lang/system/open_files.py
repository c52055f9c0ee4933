"""Shares an open file with other processes, which Windows does in its own way."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import BinaryIO

MAY_STAY_OPEN = sys.platform != "win32"
"""On Windows nobody can delete or replace a file while it is open."""

if sys.platform == "win32":
    import msvcrt

    # A locked byte cannot be read, so it lies where no file of ours reaches.
    _LOCKED_BYTE = 2**40

    def keep_others_out(file: BinaryIO) -> None:
        # The blocking mode sleeps for whole seconds, and gives up after ten.
        while True:
            with suppress(PermissionError):
                return _set_lock(file, msvcrt.LK_NBLCK)
            time.sleep(0.005)

    def let_others_in(file: BinaryIO) -> None:
        # An interrupt may have come before the lock did.
        with suppress(PermissionError):
            _set_lock(file, msvcrt.LK_UNLCK)

    def _set_lock(file: BinaryIO, mode: int) -> None:
        position = os.lseek(descriptor := file.fileno(), 0, os.SEEK_CUR)
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, mode, 1)
        finally:
            os.lseek(descriptor, position, os.SEEK_SET)

else:
    import fcntl

    def keep_others_out(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX)

    def let_others_in(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_UN)
