"""`python tether.py OWNER_PID COMMAND...` runs a command, and ends its process group when its owner is gone.

A kernel that is killed cleans nothing up, and an agent in mid-turn does not stop merely because its input closed.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_POLL_SECONDS = 0.2
# Below the two seconds that the Codex SDK waits before it kills this process.
_GRACE_SECONDS = 1.5
_NOT_STARTED = 127


def main(owner: int, command: list[str]) -> int:
    # Ctrl-C and Jupyter's interrupt go to the owner's whole group, and must stop the turn, not the agent.
    os.setsid()
    told_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.set())
    try:
        agent = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_STARTED
    # The owner must see the pipes close when the agent closes them.
    os.closerange(0, 3)

    def signal_group(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(agent.pid, number)

    def watch() -> None:
        while os.getppid() == owner and not told_to_stop.wait(_POLL_SECONDS):
            pass
        signal_group(signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        signal_group(signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    status = agent.wait()
    signal_group(signal.SIGKILL)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
