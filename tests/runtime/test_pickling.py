import pickle
import subprocess
import sys

import pytest

from tests.support.programs import dedented

NOTEBOOK = dedented("""
```
import math
RATE = 3
def rounded(x):
    return math.ceil(x * RATE)
text = scratch = item = bulky = "not for the workers"
```
~Fare(cents: int)
> settings:
  api_key: hush-hush-1234
  extra_headers: `{"Authorization": "hush-hush-5678", "X-Team": "blue"}`
@even(n: int) -> bool:
  = `n == 0 or odd(n - 1)`
@odd(n: int) -> bool:
  = `n != 0 and even(n - 1)`
@fare(text, km: float = `1.5`) -> Fare:
  = ```
  scratch = sum(1 for item in text)
  return Fare(rounded(km) + scratch + even(4))
  ```
""")


def test_a_procedure_runs_in_another_process_with_its_types_and_helpers(session):
    fare = session.execute(NOTEBOOK + "= `fare`")
    script = "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)('abc')))"
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(fare), capture_output=True, check=True)
    assert pickle.loads(done.stdout) == fare("abc") == session.execute("= `Fare(9)`")


def test_a_pickle_holds_no_key_and_nothing_that_the_procedure_does_not_read(session):
    data = pickle.dumps(session.execute(NOTEBOOK + "= `fare`"))
    assert b"hush-hush" not in data and b"not for the workers" not in data
    assert pickle.loads(data).agent.settings == {"extra_headers": {"X-Team": "blue"}}


def test_a_procedure_that_reads_a_key_is_refused(session, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "acme-0123456789")
    leaky = session.execute("`import os; key = os.environ['ACME_API_KEY']`\n@leaky():\n  = <key>\n= `leaky`")
    with pytest.raises(pickle.PicklingError, match="holds a key"):
        pickle.dumps(leaky)
