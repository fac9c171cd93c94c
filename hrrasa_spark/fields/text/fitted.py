"""The parameters that ship with the package. scripts/fit_text.py rebuilds them."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

FILE = "fitted.json"


@cache
def fitted() -> dict[str, Any]:
    return json.loads(files(__package__).joinpath(FILE).read_bytes())
