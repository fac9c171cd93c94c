"""The sums that compare each worker with their peers, against plain loops."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.fields.comparisons import Comparisons
from hrrasa_spark.fields.exact.block import ValueBlock
from hrrasa_spark.fields.features import MOST_FEATURES, BitVotes, Features, rating_feature
from scripts.forms import labels

TASKS, WORKERS, CLASSES = 40, 5, 3


def random_block(random):
    overlap = random.integers(1, WORKERS + 1, TASKS)
    worker = np.concatenate([random.permutation(WORKERS)[:size] for size in overlap])
    value, keys = random.integers(CLASSES, size=len(worker)), np.arange(WORKERS, dtype=np.uint64)
    new_share = random.choice([0, 0.5, 1], len(worker))
    return ValueBlock(
        keys, worker, overlap, np.arange(TASKS), keys, value, np.full(TASKS, -1), new_share=new_share
    )


def by_loops(block, weight, matrix):
    """Return the moments and the table of a dense (answers, features) matrix, with NaN for missing rows."""
    width = matrix.shape[1]
    moments, table = np.zeros((WORKERS, 8, width)), np.zeros((WORKERS, width, width))
    present = np.flatnonzero(~np.isnan(matrix[:, 0]))
    for i in present:
        peers = [j for j in present if j != i and block.task[j] == block.task[i]]
        if not peers:
            continue
        shares = weight[peers] / weight[peers].sum()
        x, y, ones = matrix[i], shares @ matrix[peers], np.ones(width)
        terms = [ones, ones - shares @ shares, x, y, x * x, x * y, y * y, shares @ matrix[peers] ** 2]
        moments[block.worker[i]] += block.new_share[i] * np.array(terms)
        table[block.worker[i]] += block.new_share[i] * np.outer(x, y)
    return moments, table


def test_the_sums_of_classes_are_those_of_plain_loops():
    block = random_block(random := np.random.default_rng(0))
    answers = len(block.value)
    weight = random.choice([1 / 3, 1], answers)
    features = Features(list("abc"), np.arange(answers), block.value, np.ones(answers), are_classes=True)
    sums = Comparisons.of(block, weight, [features], block.keys[1:]).sums
    moments, table = by_loops(block, weight, np.eye(CLASSES)[block.value])
    np.testing.assert_allclose(sums.moments, moments[1:], atol=1e-9)
    np.testing.assert_allclose(sums.table, table[1:], atol=1e-9)


def test_the_sums_of_ratings_with_gaps_are_those_of_plain_loops():
    block = random_block(random := np.random.default_rng(1))
    ratings = random.choice([np.nan, 0, 1, 2.5, -4], len(block.value))
    weight = random.choice([1 / 3, 1], len(ratings))
    sums = Comparisons.of(block, weight, [rating_feature("joy", ratings)], block.keys).sums
    np.testing.assert_allclose(sums.moments, by_loops(block, weight, ratings[:, None])[0], atol=1e-9)


@pytest.mark.parametrize(("copies", "expected"), [(700, 12345), (0, None)])
def test_the_usual_answer_is_found_though_one_batch_has_none_of_it(copies, expected):
    others = np.random.default_rng(0).integers(2**63, size=300).astype(np.uint64)
    votes = BitVotes.of(others) + BitVotes.of(np.full(copies, 12345, np.uint64))
    assert votes.usual_answer() == expected


def sums_by_name(result):
    workers = result.workers.sort_values("worker")
    found = Comparisons.read(pa.Table.from_pandas(workers), "label_", np.arange(len(workers)))
    order = np.argsort(found.names)
    return found.sums.moments[:, :, order], found.sums.table[:, order][:, :, order]


def test_two_days_with_different_classes_add_up_to_the_sums_of_one_log(tmp_path):
    first, second = labels(200, classes=3, workers=10)[0], labels(200, classes=4, workers=10, seed=1)[0]
    second = second.assign(task=second["task"] + 200, label=second["label"] + 1)
    aggregate(first).write(tmp_path)
    by_days, at_once = aggregate(second, history=tmp_path), aggregate(pd.concat([first, second]))
    for found, expected in zip(sums_by_name(by_days), sums_by_name(at_once), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_worker_gets_sums_once_their_answers_over_all_days_are_enough_to_judge(tmp_path):
    def day(number):
        log, _ = labels(40, workers=5, overlap=3, seed=number)
        log.loc[[0, 3, 6], "worker"] = 99
        return log.assign(task=log["task"] + 40 * number)

    (first := aggregate(day(0))).write(tmp_path)
    second = aggregate(day(1), history=tmp_path)
    sums = [each.workers.set_index("worker")["label_comparison_record"][99] for each in (first, second)]
    assert len(sums[0]) == 0 and sums[1][0] == 3


def test_only_the_commonest_classes_are_features():
    log, _ = labels(300, classes=40, workers=10)
    log.loc[log["task"] < 50, "label"] = 39
    features = list(aggregate(log).workers["label_compared_features"][0])
    assert len(features) == MOST_FEATURES and "39" in features
