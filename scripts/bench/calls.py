"""Time one library call on a pandas frame, leaving out the imports and the reading of the log.

    python scripts/bench/calls.py LIBRARY CALL LOG [SETTINGS_AS_JSON]
    python scripts/bench/calls.py embed CROWDSPEECH_TSV OUT_PARQUET

LIBRARY is `hrrasa_spark` or `crowdkit.aggregation`, and CALL is `aggregate` or the name of a class. The
second form prepares a log with embeddings. The script imports only the library that it is given, so
crowd-kit's virtualenv can run it.
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def words(text: str) -> list[str]:
    """Split a text into lower-case words without punctuation. This is the tokenizer that ROVER is given."""
    return re.sub(r"[^\w'\s]", "", text.lower()).split()


def _load_encoder() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(_ENCODER)


def _embed(source: str, target: str) -> None:
    """Add an embedding to each answer of a CrowdSpeech log, as a user of crowd-kit would."""
    log = pd.read_csv(source, sep="\t", header=0, names=["task", "output", "worker"], keep_default_na=False)
    embeddings = _load_encoder().encode(log["output"].tolist())
    log.assign(embedding=list(embeddings)).to_parquet(target)


def _prepare(library_name: str, call: str, log: pd.DataFrame, settings: dict[str, Any]) -> Callable[[], Any]:
    """Do all the work that is not to be timed, and return the call that is."""
    library = importlib.import_module(library_name)
    texts = log.rename(columns={"output": "text"})
    if call == "HRRASA":
        return partial(library.HRRASA().fit_predict, log)
    if call == "TextHRRASA":
        encoder = _load_encoder().encode if library_name.startswith("crowdkit") else "builtin"
        return partial(library.TextHRRASA(encoder).fit_predict, texts, None)
    if call == "DawidSkene":
        return partial(library.DawidSkene().fit_predict, log)
    if call == "ROVER":
        return partial(library.ROVER(words, " ".join).fit_predict, texts)
    # The package imports its modules on first use, so look the function up before the clock starts.
    aggregate = library.aggregate
    return lambda: aggregate(log, **settings).tasks


def _time_call(library_name: str, call: str, path: str, settings_json: str = "{}") -> None:
    """Print the call's time, in the form that `measure` reads."""
    run = _prepare(library_name, call, pd.read_parquet(path), json.loads(settings_json))
    started = time.perf_counter()
    run()
    print("CALL", time.perf_counter() - started)


def main() -> None:
    if sys.argv[1] == "embed":
        _embed(*sys.argv[2:])
    else:
        _time_call(*sys.argv[1:])


if __name__ == "__main__":
    main()
