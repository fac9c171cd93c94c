"""The reasons for which a task is in doubt, in words. pipeline/results/doubts.py has the rule."""

from typing import NamedTuple


class Wording(NamedTuple):
    finding: str
    remedy: str


WORDINGS = {
    "good_workers_differ": Wording("Good workers differ", "a clearer guideline, or an expert"),
    "poor_workers": Wording("It got poor workers", "another answer, from a better worker"),
    "too_few_answers": Wording("It has too few answers", "another answer"),
    "no_answer": Wording("It lacks a usable answer", "posting again"),
}


def why_in_doubt(doubt: str) -> str:
    finding, remedy = WORDINGS[doubt]
    return f"{finding}, so it needs {remedy}."
