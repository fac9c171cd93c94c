"""One library call on a pandas frame, timed without the imports and the reading.

    python scripts/bench/calls.py LIBRARY CALL LOG [SETTINGS AS JSON]

It imports nothing of the project's unless asked to, so that crowd-kit's virtualenv can run it.
"""

import importlib
import json
import re
import sys
import time
from functools import partial
from typing import Any

import pandas as pd

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def model() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL)


def words(text: str) -> list[str]:
    return re.sub(r"[^\w'\s]", "", text.lower()).split()


def main() -> None:
    name, call, path = sys.argv[1:4]
    if call == "embed":  # CrowdSpeech, as crowd-kit's users would prepare it
        log = pd.read_csv(path, sep="\t", header=0, names=["task", "output", "worker"], keep_default_na=False)
        log.assign(embedding=list(model().encode(log["output"].tolist()))).to_parquet(sys.argv[4])
        return
    library, log = importlib.import_module(name), pd.read_parquet(path)
    texts = log.rename(columns={"output": "text"})
    if call == "HRRASA":
        run = partial(library.HRRASA().fit_predict, log)
    elif call == "TextHRRASA":
        encoder = model().encode if name.startswith("crowdkit") else "builtin"
        run = partial(library.TextHRRASA(encoder).fit_predict, texts, None)
    elif call == "DawidSkene":
        run = partial(library.DawidSkene().fit_predict, log)
    elif call == "ROVER":
        run = partial(library.ROVER(words, " ".join).fit_predict, texts)
    else:
        aggregate, settings = library.aggregate, json.loads(sys.argv[4])

        def run() -> Any:  # type: ignore[misc]
            return aggregate(log, **settings).tasks

    started = time.perf_counter()
    run()
    print("CALL", time.perf_counter() - started)


if __name__ == "__main__":
    main()
