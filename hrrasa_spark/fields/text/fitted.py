"""Load the parameters of the text models that are fitted in advance and ship with the package.

They predict an answer's expected error, and guide the fusion of several answers into one.
`scripts/fit_text.py` fits them on the benchmark data, and rewrites the file.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

FILE = "fitted.json"


@cache
def fitted() -> dict[str, Any]:
    """Read the file, once in each process. Every caller gets the same dict, and sees any change to it."""
    return json.loads(files(__package__).joinpath(FILE).read_bytes())
