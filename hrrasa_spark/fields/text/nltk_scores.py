"""The measures that `output_similarity` can name beside GLEU, as NLTK computes them."""

from collections.abc import Callable


def bleu(first: str, second: str) -> float:
    """Sentence BLEU, with one added to the counts of longer n-grams, or a short text would score 0."""
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    if first == second:
        return 1.0
    return float(
        sentence_bleu([second.split()], first.split(), smoothing_function=SmoothingFunction().method2)
    )


def chrf(first: str, second: str) -> float:
    from nltk.translate.chrf_score import sentence_chrf

    return 1.0 if first == second else float(sentence_chrf(second, first))


NAMED: dict[str, Callable[[str, str], float] | None] = {"gleu": None, "bleu": bleu, "chrf": chrf}
