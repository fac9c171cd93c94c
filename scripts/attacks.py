"""Plant a ring in a real log of texts, for the tests and the benchmark.

A ring is a group of accounts that paste the same wrong answer, so that they appear to confirm each other.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import Array

# This is the sort of reply that a worker pastes from a chatbot that cannot do the task.
EXCUSE = "I'm sorry, but I can't listen to audio files. Please paste the text and I will gladly help."


@dataclass(frozen=True)
class Attack:
    """How a ring behaves.

    Attributes:
        accounts: The number of accounts in the ring.
        honest: The number of real answers that are kept for each task.
        wrong: The share of the true transcript's words that are replaced to make the pasted text. With None,
            the ring pastes `EXCUSE` instead of a transcript.
        edits: The share of the pasted text's words that each account then replaces, to disguise the copy.
        share: The share of the tasks that are attacked.
        sleeps: Whether the accounts answer the other tasks honestly.
    """

    accounts: int
    honest: int
    wrong: float | None = 0.3
    edits: float = 0.0
    share: float = 1.0
    sleeps: bool = False

    def __str__(self) -> str:
        pasted = "one sentence" if self.wrong is None else f"a transcript {self.wrong:.0%} wrong"
        clauses = [f"{self.accounts} of {self.accounts + self.honest} paste {pasted}"]
        if self.edits:
            clauses.append(f"each changing {self.edits:.0%}")
        if self.share < 1:
            clauses.append(f"on {self.share:.0%} of tasks")
        if self.sleeps:
            clauses.append("and work honestly on the rest")
        return ", ".join(clauses)

    def planted(
        self, log: pd.DataFrame, truth: pd.DataFrame, seed: int = 0
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the honest log, and the same log with the ring. Accounts are ring-0, ring-1 and so on."""
        shuffled = log.sample(frac=1, random_state=seed)
        place_in_task = shuffled.groupby("task").cumcount()
        honest = shuffled[place_in_task < self.honest]

        ring = self._pasted_answers(truth, np.random.default_rng(seed))
        if self.sleeps:
            # The ring's honest work is made of real answers that the honest log does not use.
            spare = shuffled[place_in_task.between(self.honest, self.honest + self.accounts - 1)]
            spare = spare[~spare["task"].isin(ring["task"])]
            account = "ring-" + spare.groupby("task").cumcount().astype(str)
            ring = pd.concat([ring, spare.assign(worker=account)])
        return honest, pd.concat([honest, ring])

    def _pasted_answers(self, truth: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
        """Choose the tasks to attack, and return every account's answer to each of them."""
        vocabulary = np.array(" ".join(truth["output"]).split())
        attacked = truth[random.random(len(truth)) < self.share]
        rows = []
        for task, true_text in zip(attacked["task"], attacked["output"], strict=True):
            pasted = EXCUSE if self.wrong is None else _corrupted(true_text, self.wrong, vocabulary, random)
            for account in range(self.accounts):
                rows.append((task, f"ring-{account}", _corrupted(pasted, self.edits, vocabulary, random)))
        return pd.DataFrame(rows, columns=["task", "worker", "output"])


def _corrupted(text: str, rate: float, vocabulary: Array, random: np.random.Generator) -> str:
    """Replace each word, with probability `rate`, by a random word of the vocabulary."""
    words = np.array(text.split())
    is_replaced = random.random(len(words)) < rate
    replacements = random.choice(vocabulary, len(words))
    return " ".join(np.where(is_replaced, replacements, words))


# These attacks are the rows of the benchmark's `attacks` table.
ATTACKS = (
    Attack(accounts=3, honest=4, wrong=None),
    Attack(accounts=2, honest=2, wrong=None, share=0.03),
    Attack(accounts=4, honest=4, wrong=None, edits=0.1),
    Attack(accounts=2, honest=3),
    Attack(accounts=2, honest=2),
    Attack(accounts=2, honest=3, wrong=0.12),
    Attack(accounts=3, honest=4, edits=0.04),
    Attack(accounts=2, honest=2, edits=0.04),
    Attack(accounts=4, honest=4, wrong=0.15, edits=0.04),
    Attack(accounts=3, honest=3, edits=0.04, share=0.03),
    Attack(accounts=3, honest=4, share=0.2, sleeps=True),
)
