"""The equations of docs/defences.md as plain loops. A log is a list of tasks, each a dict by worker."""

import math
from itertools import combinations
from statistics import mean


def squared_distance(a, b):
    return sum((x - y) ** 2 for x, y in zip(a, b, strict=True))


def score(task, first, second):
    a, b = task[first], task[second]
    others = [answer for worker, answer in task.items() if worker not in (first, second)]
    own = squared_distance(a, b) / 2
    noise = mean(squared_distance(one, other) for one, other in combinations(others, 2)) / 2
    to_others = mean(squared_distance(a, other) + squared_distance(b, other) for other in others) / 2
    shared = to_others - own - noise
    return max(shared - own - noise / 4, 0)


def e_value(log, first, second):
    by_rate = []
    for rate in (0.1, 0.3, 0.9):
        product = 1.0
        for task in log:
            if first in task and second in task and len(task) >= 4:
                mean_score = mean(score(task, *pair) for pair in combinations(task, 2))
                if mean_score > 1e-9:
                    product *= 1 - rate + rate * score(task, first, second) / mean_score
        by_rate.append(product)
    return mean(by_rate)


def is_merely_right(log, member, members):
    """Judge answers that have one coordinate, in tasks that have two outsiders or more."""
    own = [task[member][0] for task in log]
    outsiders = [[answer[0] for worker, answer in task.items() if worker not in members] for task in log]
    own_mean, outsiders_mean = mean(own), mean(map(mean, outsiders))
    variance = mean((g - own_mean) ** 2 for g in own)
    outsiders_variance = mean(mean((k - outsiders_mean) ** 2 for k in each) for each in outsiders)

    covariances, between, gaps = [], [], []
    for g, each in zip(own, outsiders, strict=True):
        pairs = list(combinations(each, 2))
        covariances.append((g - own_mean) * (mean(each) - outsiders_mean))
        between.append(mean((one - outsiders_mean) * (other - outsiders_mean) for one, other in pairs))
        gaps.append(mean((g - k) ** 2 for k in each) - mean((one - other) ** 2 for one, other in pairs))
    correlation = mean(covariances) / math.sqrt(variance * outsiders_variance)
    r = mean(between) / outsiders_variance
    mean_gap = mean(gaps)
    error = math.sqrt(mean((gap - mean_gap) ** 2 for gap in gaps) / len(log)) / (
        variance + outsiders_variance
    )
    return correlation + error >= r + 2 / 3 * (math.sqrt(max(r - error, 0)) - r)


def kappa(log, answer):
    """Every worker who gives the answer must give it in three tasks or more."""
    workers = {worker for task in log for worker in task}
    rate = {worker: mean(task[worker] == answer for task in log if worker in task) for worker in workers}
    observed, expected = [], []
    for task in log:
        for worker in task:
            if task[worker] == answer:
                neighbours = [other for other in task if other != worker]
                observed.append(mean(task[other] == answer for other in neighbours))
                expected.append(mean(rate[other] for other in neighbours))
    return (mean(observed) - mean(expected)) / (1 - mean(expected))
