"""The evidence for rings and pasted answers agrees with the documented equations."""

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
import pytest

from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import Broadcast, DefendedParameters
from hrrasa_spark.fields.collusion.groups import group_evidence
from hrrasa_spark.fields.collusion.nomination import nominate
from hrrasa_spark.fields.collusion.pairs import pair_evidence
from hrrasa_spark.fields.collusion.panels import pair_keys, pair_members
from hrrasa_spark.fields.collusion.pastes import paste_evidence
from hrrasa_spark.fields.collusion.shared_errors import log_e_values
from hrrasa_spark.fields.collusion.sources import Sources
from hrrasa_spark.fields.collusion.verdicts import is_ring
from hrrasa_spark.fields.defences import NO_RING, Defences
from tests.fields.collusion import reference


@dataclass(frozen=True)
class PointBlock(Block):
    points: np.ndarray

    @property
    def is_gold(self):
        return np.zeros(len(self.overlap), bool)

    def fingerprints(self):
        return self.points[:, 0].astype(np.uint64)

    def unrelated(self, panels):
        return self.points[panels, 0][:, :, None] != self.points[panels, 0][:, None, :]


class Points(DefendedParameters):
    def take(self, workers):
        return self

    def e_step(self, block, weights):
        raise NotImplementedError

    def coordinates(self, block, answers):
        return block.points[answers]


def bound_block(log, ring=None):
    """The workers of the log must be numbered from 0."""
    worker = np.array([worker for task in log for worker in task])
    keys = np.arange(worker.max() + 1, dtype=np.uint64)
    points = np.array([answer for task in log for answer in task.values()], float)
    block = PointBlock(keys, worker, np.array([*map(len, log)]), np.arange(len(log), dtype=np.uint64), points)
    return Broadcast(keys, Points(), Defences(ring=ring)).bind(block)


def e_values(log, pairs):
    bound, keys = bound_block(log), pair_keys(*np.array(pairs).T)
    evidence = pair_evidence(bound.block, bound.parameters, Sources.of(bound), np.sort(keys))
    return np.exp(log_e_values(evidence.errors.for_keys(keys).log_ratios))


def random_log(seed, tasks=30, workers=7, values=3, axes=2):
    random = np.random.default_rng(seed)
    return [
        {
            int(worker): tuple(random.integers(values, size=axes).tolist())
            for worker in random.permutation(workers)[: random.integers(2, workers + 1)]
        }
        for _ in range(tasks)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_each_pair_has_the_documented_e_value(seed):
    log, pairs = random_log(seed), list(combinations(range(7), 2))
    assert e_values(log, pairs) == pytest.approx([reference.e_value(log, *pair) for pair in pairs])


@pytest.mark.parametrize("answers", [[0, 0, 1, 1, 1], [0, 0, 0, 0, 1], [0, 0.2, 3, 4, 9], [2, 2, 2, 2]])
def test_over_all_the_shuffles_of_a_task_the_mean_e_value_is_one(answers):
    shuffles = [[dict(enumerate((answer,) for answer in order))] for order in permutations(answers)]
    assert np.mean([e_values(log, [(0, 1)]) for log in shuffles]) == pytest.approx(1)


def test_the_first_pass_never_understates_a_pairs_e_value():
    log = random_log(0)
    pairs = nominate(bound_block(log), np.zeros(7, bool)).pairs
    expected = [reference.e_value(log, *pair) for pair in zip(*pair_members(pairs.keys), strict=True)]
    assert len(expected) > 10 and (pairs.most_log_e >= np.log(expected)).all()


def test_each_worker_keeps_the_eight_partners_with_whom_the_case_is_strongest():
    """Worker 0 shares an error with each of the workers 4 to 13, in as many tasks as that one's number."""
    right = dict.fromkeys((1, 2, 3), (0,))
    log = [right | {0: (1,), partner: (1,)} for partner in range(4, 14) for _ in range(partner)]
    first, second = pair_members(nominate(bound_block(log), np.zeros(14, bool)).shortlisted().pairs.keys)
    assert second[first == 0].tolist() == list(range(6, 14))


def test_exact_copies_are_a_ring_unless_their_correlation_shows_them_to_be_right():
    random, verdicts = np.random.default_rng(0), []
    for copied_noise in np.linspace(0.6, 1.3, 30):
        truth = random.normal(size=300)
        copied = 3 + 2 * (truth + random.normal(0, copied_noise, 300))  # A bias and a slope change nothing.
        answers = np.column_stack([copied, copied, truth[:, None] + random.normal(size=(300, 4))])
        log = [dict(enumerate((answer,) for answer in row)) for row in answers.tolist()]
        bound, groups = bound_block(log, ring=np.array([0, 0, *[NO_RING] * 4])), np.array([0])
        evidence = group_evidence(bound.block, bound.parameters, Sources.of(bound), groups)
        verdicts.append(is_ring(evidence, groups, least_log_odds=5, has_free_answers=False)[0])
        assert verdicts[-1] != reference.is_merely_right(log, 0, members=(0, 1))
    assert 5 < sum(verdicts) < 25


def test_each_recurring_answer_has_the_documented_kappa():
    log = [task | {0: task.get(1, (0,))} for task in random_log(0, tasks=80, axes=1)]
    bound, suspects = bound_block(log), np.arange(3, dtype=np.uint64)
    rates = paste_evidence(bound, suspects, KeyCounts.none()).shortlisted().habit_rates(bound.block.keys)
    found = paste_evidence(bound, suspects, rates).answers.kappa()
    assert found == pytest.approx([reference.kappa(log, (answer,)) for answer in range(3)])
