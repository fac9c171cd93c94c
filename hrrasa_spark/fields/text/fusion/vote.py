"""The vote in each slot of a confusion network: a log-linear form of ROVER (Fiscus, 1997).

There are two votes. In the first, an answer weighs √(γ β), where γ and β are HRRASA's local and global
reliabilities, and the heaviest candidate wins. Its outcome is summed over the whole log, which shows how
often each worker misses the winner and how each word fares. The second vote uses those statistics:

    miss rate(worker) = (missed + 20 × the log's miss rate) / (words + 20)
    weight(answer)    = γ^a × β^b × miss rate^m, scaled to add up to 1 in each task
    share(c)          = the sum of the weights of the answers that have the candidate c
    score(c)          = θ₁ √share(c) + θ₂ Σ similarity(c, r) share(r) + prior(c),   over c's rivals r
    prior(word)       = θ₃ log((wins + ½) / slots) + θ₄ log((shares + ½) / slots)
    prior(gap)        = θ₅
    posterior(c)      = exp score(c) / Σ exp score(r),   over all the slot's candidates r

Here `slots` counts the slots of the log in which the word is a candidate, and `wins` and `shares` sum its
wins and its shares in the first vote over those slots. The two sums leave out the slot being scored. In both
votes, an answer's weight is also multiplied by the weight that the defences against spam leave to it.

The exponents and θ are `VoteParameters`. scripts/fit_text.py fits them on CrowdSpeech's dev sets, to maximise

    Σ log(posterior of the correct candidates + 0.05) / (words in the task's true text),   over all slots.

For example, let `fairy` have a share of 0.4 and `ferry` of 0.6, with a similarity of 0.4, and let neither
occur elsewhere, so that their priors are equal. With θ₁ = 9.14 and θ₂ = 1.77, they score 5.78 + 0.42 and
7.08 + 0.28 above that prior, and `ferry` wins with a posterior of 0.76.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, unique_inverse
from hrrasa_spark.core.statistics import KeyedSums, Sums
from hrrasa_spark.fields.text.fitted import fitted
from hrrasa_spark.fields.text.fusion.networks import ConfusionNetworks, Voters, argmax_by_group, text_shares
from hrrasa_spark.fields.text.fusion.word_order import WordOrder, measure_word_order

# `VoteParameters` were fitted with the three constants below, so they must be fitted again if one changes.
# In the first vote a gap's share is multiplied by this, so that a word wins a close contest with a gap.
_FIRST_VOTE_GAP_FACTOR = 0.7
# A worker's miss rate is shrunk towards the log's with a pseudo-count of this many words.
_MISS_RATE_PRIOR_WORDS = 20
# This pseudo-count keeps the logarithms finite for a word that never wins elsewhere.
_WORD_PSEUDO_COUNT = 0.5


@dataclass(frozen=True)
class VoteParameters:
    """The fitted parameters of the second vote, each beside its symbol in the equations above."""

    gamma_exponent: float  # a
    beta_exponent: float  # b
    miss_rate_exponent: float  # m
    share_weight: float  # θ₁
    similarity_weight: float  # θ₂
    win_rate_weight: float  # θ₃
    mean_share_weight: float  # θ₄
    gap_score: float  # θ₅

    @classmethod
    def shipped(cls) -> Self:
        """Return the parameters that come with the package."""
        return cls(**fitted()["vote"])


@dataclass(frozen=True)
class WorkerMisses(KeyedSums):
    """How often each worker departs from the first vote. The keys are the hashes of the workers' ids.

    Attributes:
        words: (workers,) The number of words that won in the tasks in which the worker voted.
        missed: (workers,) The number of slots in which the worker's candidate lost.
    """

    words: Array
    missed: Array


@dataclass(frozen=True)
class WordOutcomes(KeyedSums):
    """How each word fares in the first vote. The keys are those of `ConfusionNetworks.word_key`.

    Attributes:
        slots: (words,) The number of slots in which the word is a candidate.
        wins: (words,) The number of those slots that it won.
        shares: (words,) The sum of its shares of the vote in those slots.
    """

    slots: Array
    wins: Array
    shares: Array


@dataclass(frozen=True)
class VoteStatistics(Sums):
    """The sufficient statistics of the first vote. Those of all the batches add up to those of the log.

    Attributes:
        workers: The statistics of each worker.
        words: The statistics of each word.
        moved_words: The sum over the tasks of `WordOrder.moved_words`.
        total_words: The sum over the tasks of `WordOrder.total_words`.
    """

    workers: WorkerMisses
    words: WordOutcomes
    moved_words: float
    total_words: float


@dataclass(frozen=True)
class FirstVote:
    """The outcome of the first vote in one batch.

    Attributes:
        networks: The confusion networks that were voted on.
        share: (candidates,) The candidate's share of its task's weight.
        has_won: (candidates,) Whether the candidate won its slot.
        word_order: How far each task's texts disagree with the winners about the order of the words.
    """

    networks: ConfusionNetworks
    share: Array
    has_won: Array
    word_order: WordOrder

    def statistics(self) -> VoteStatistics:
        """Sum the outcome by worker and by word."""
        return VoteStatistics(
            workers=self._worker_misses(),
            words=self._word_outcomes(),
            moved_words=float(self.word_order.moved_words.sum()),
            total_words=float(self.word_order.total_words.sum()),
        )

    def _worker_misses(self) -> WorkerMisses:
        networks, voters = self.networks, self.networks.voters
        is_winning_word = self.has_won & networks.is_word
        task_words = np.bincount(networks.candidate_task, is_winning_word, len(networks.tasks))
        words = task_words[networks.text_task[voters.text]]
        lost_slots = networks.support.T @ (1.0 - self.has_won)  # (texts,)
        # The cap keeps a rate at 1 or less, however many words an answer inserts.
        missed = np.minimum(lost_slots[voters.text], words)
        return WorkerMisses(keys=voters.worker_key, words=words, missed=missed).summed()

    def _word_outcomes(self) -> WordOutcomes:
        is_word = self.networks.is_word
        return WordOutcomes(
            keys=self.networks.word_key[is_word],
            slots=np.ones(is_word.sum()),
            wins=self.has_won[is_word],
            shares=self.share[is_word],
        ).summed()


@dataclass(frozen=True)
class SecondVote:
    """The outcome of the second vote in one batch, with the terms of the equations above.

    Attributes:
        winners: (slots,) The candidate that a majority settles, or else the one with the highest score.
        posterior: (candidates,) The probability that the candidate is the correct one in its slot.
        score: (candidates,) The logarithm of the posterior, up to a constant for each slot.
        share: (candidates,) The candidate's share of its task's weight.
        prior: (candidates,) The part of the score that does not depend on the task's answers.
        slots_in_log: (candidates,) The number of slots of the log in which the word is a candidate.
        text_share: (texts,) The text's share of its task's weight.
        miss_rate: (voters,) The miss rate of the voter's worker.
    """

    winners: Array
    posterior: Array
    score: Array
    share: Array
    prior: Array
    slots_in_log: Array
    text_share: Array
    miss_rate: Array


def first_vote(networks: ConfusionNetworks) -> FirstVote:
    """Vote by the answers' weights alone. A tie goes to the candidate of the better text."""
    share = networks.support @ networks.text_share
    score = share * np.where(networks.is_word, 1, _FIRST_VOTE_GAP_FACTOR)
    has_won = np.zeros(len(share), bool)
    has_won[argmax_by_group(score, networks.candidate_slot)] = True
    return FirstVote(networks, share, has_won, measure_word_order(networks, has_won))


def second_vote(first: FirstVote, log: VoteStatistics, parameters: VoteParameters) -> SecondVote:
    """Score every candidate, given the statistics of the first vote over the whole log."""
    networks, voters = first.networks, first.networks.voters
    miss_rate = _miss_rates(voters, log.workers)
    reliability = (
        voters.gamma**parameters.gamma_exponent
        * voters.beta**parameters.beta_exponent
        * miss_rate**parameters.miss_rate_exponent
    )
    text_share = text_shares(reliability * voters.weight, voters.text, networks.text_task)
    share = networks.support @ text_share
    similar_share = networks.similarity @ share
    prior, slots_in_log = _priors(first, log.words, parameters)
    score = parameters.share_weight * np.sqrt(share) + parameters.similarity_weight * similar_share + prior

    slot = networks.candidate_slot
    winners = np.where(networks.settled >= 0, networks.settled, argmax_by_group(score, slot))
    odds_against_winner = np.exp(score - score[winners][slot])
    posterior = odds_against_winner / np.bincount(slot, odds_against_winner)[slot]
    return SecondVote(winners, posterior, score, share, prior, slots_in_log, text_share, miss_rate)


def _miss_rates(voters: Voters, workers: WorkerMisses) -> Array:
    """Return the miss rate of each voter's worker, shrunk towards the log's. The shape is (voters,)."""
    # Adding one to both counts keeps the rate positive in a log where nobody misses.
    rate_in_log = (workers.missed.sum() + 1) / (workers.words.sum() + 1)
    own = workers.for_keys(voters.worker_key)
    return (own.missed + _MISS_RATE_PRIOR_WORDS * rate_in_log) / (own.words + _MISS_RATE_PRIOR_WORDS)


def _priors(first: FirstVote, words: WordOutcomes, parameters: VoteParameters) -> tuple[Array, Array]:
    """Return each candidate's prior score, and the number of slots of the log that have its word."""
    distinct_keys, candidate_word = unique_inverse(first.networks.word_key)
    outcomes = words.for_keys(distinct_keys)
    slots = np.maximum(outcomes.slots[candidate_word], 1)
    wins_elsewhere = np.maximum(outcomes.wins[candidate_word] - first.has_won, 0)
    shares_elsewhere = np.maximum(outcomes.shares[candidate_word] - first.share, 0)

    log_win_rate = np.log((wins_elsewhere + _WORD_PSEUDO_COUNT) / slots)
    log_mean_share = np.log((shares_elsewhere + _WORD_PSEUDO_COUNT) / slots)
    word_prior = parameters.win_rate_weight * log_win_rate + parameters.mean_share_weight * log_mean_share
    return np.where(first.networks.is_word, word_prior, parameters.gap_score), slots
