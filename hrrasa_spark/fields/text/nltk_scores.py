"""BLEU and chrF, which the `output_similarity` setting can name in place of GLEU.

NLTK computes both, one pair of texts at a time. It is imported only when one of them is called.
Neither score is symmetric: the first text is the hypothesis, and the second is the reference.
Equal texts score 1, however short they are.
"""

from collections.abc import Callable


def bleu(first: str, second: str) -> float:
    """Compute sentence BLEU, from the precision of n-grams of one to four words.

    One is added to the counts of the longer n-grams, because a short text would otherwise score 0.
    """
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    if first == second:
        return 1.0
    add_one = SmoothingFunction().method2
    return float(sentence_bleu([second.split()], first.split(), smoothing_function=add_one))


def chrf(first: str, second: str) -> float:
    """Compute chrF, which is an F-score over character n-grams."""
    from nltk.translate.chrf_score import sentence_chrf

    if first == second:
        return 1.0
    return float(sentence_chrf(second, first))


# GLEU has no function of two strings here, because `overlap.py` computes it for whole tasks at once.
SIMILARITIES: dict[str, Callable[[str, str], float] | None] = {"gleu": None, "bleu": bleu, "chrf": chrf}
