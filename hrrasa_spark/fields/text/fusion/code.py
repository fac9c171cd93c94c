"""Choose the fused text of a task whose answers are code. It is always one of them, exactly as it was typed.

Two pieces of code that both work need not work once they are spliced, so code gets no vote word by word. It
gets the medoid: the answer with the least summed edit distance to the others, each counted by its heads.
The distance is first measured on the marks alone, which are numbers, symbols and any spacing but one space.
A tie goes to the least distance on all the lexemes, and then to the answer that the weights prefer.

    answer         marks       summed distance
    total=-72      = - 72      1                   This one is delivered, since the next has a wrong word.
    totl=-72       = - 72      1
    total=72       = 72        2
"""

import re

import numpy as np
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array

_LEXEME = re.compile(r"[^\W\d]+|\d+|\s+|.")
_MARK = re.compile(r"\d+|\s{2,}|[^\w ]")
_DISTANCE_DECIMALS = 9  # Rounding keeps rounding error from breaking a tie.


def medoid(texts: list[str], heads: Array) -> int:
    """Return the position of the medoid among a task's distinct texts, of which the best is first."""
    texts = [text.replace("\r\n", "\n").rstrip() for text in texts]
    on_marks, on_lexemes = (_summed_distances(texts, heads, pattern) for pattern in (_MARK, _LEXEME))
    return int(np.lexsort((on_lexemes, on_marks))[0])


def _summed_distances(texts: list[str], heads: Array, pattern: re.Pattern[str]) -> Array:
    lexemes = [pattern.findall(text) for text in texts]
    distances = np.zeros((len(texts), len(texts)))
    for row, own in enumerate(lexemes):
        for column, other in enumerate(lexemes[:row]):
            # The hint is a guess at the distance, which makes long and similar texts cheap to compare.
            distances[row, column] = distances[column, row] = Levenshtein.distance(own, other, score_hint=64)
    return np.round(distances @ heads, _DISTANCE_DECIMALS)
