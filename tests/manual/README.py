from pathlib import Path

from tests.support.embedded import install_encoder
from tests.support.fake_provider import made_up, sure

_TABLES = """
import pandas as pd

known = pd.DataFrame({"text": ["Cold soup", "Lovely staff"], "mood": ["negative", "positive"]})
reviews, million = known[["text"]].copy(), known[["text"]].copy()
"""


def prepare(reader):
    install_encoder()
    reader.provider.script = lambda request: sure(0.9, **made_up(request))
    Path("labels.csv").write_text("kedi_review,text,expected\n,Rude waiter,negative\n,Fine wine,positive\n")
    reader.python(_TABLES)
