"""`python -m tests.support.killed_jobs` forks one job for each line of its input, and kills it as that line says.

A line is a KEDI_HOME, the number of rows, and `statement N`, `seconds S`, `answers N` or `never 0`. Each row prints
what it got.
"""

import itertools
import os
import signal
import sqlite3
import sys
import threading

import kedi
import kedi_lang.adapters.direct
import kedi_lang.calls.pricing
import kedi_lang.tables.partitions

SOURCE = "> adapter: direct\n@say(n: int):\n  [said] << <n>\n  = `show(n, said)`\n= `say`"


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_at_statement(count):
    def connect(*arguments, **keywords):
        connection = real(*arguments, **keywords)
        connection.set_trace_callback(lambda statement: next(statements, None) is None and die())
        return connection

    real, statements = sqlite3.connect, iter(range(count))
    sqlite3.connect = connect


def main():
    def show(n, said):
        os.write(1, f"{n} {said}\n".encode())
        if moment == "answers" and next(shown) >= int(amount):
            die()
        return said

    session, shown = kedi.interactive(env={"show": show}), itertools.count(1)
    say = session.execute(SOURCE)
    kedi_lang.calls.pricing.look_up_price("openai-chat:fake")
    for line in sys.stdin:
        os.environ["KEDI_HOME"], rows, moment, amount = line.split()
        if not (child := os.fork()):
            if moment == "seconds":
                threading.Timer(float(amount), die).start()
            elif moment == "statement":
                die_at_statement(int(amount))
            say.map(range(int(rows)), concurrency=16)
            os._exit(0)
        print(f"ended {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}", flush=True)


if __name__ == "__main__":
    main()
