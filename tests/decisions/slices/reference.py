"""The equations behind the slices, in plain loops that share no code with the package."""

import math
from itertools import permutations


def alpha(tasks, distance):
    """Return Krippendorff's α. `tasks` has a list of values for each task."""
    tasks = [values for values in tasks if len(values) > 1]
    every = [value for values in tasks for value in values]
    observed = sum(distance(a, b) / (len(values) - 1) for values in tasks for a, b in permutations(values, 2))
    expected = sum(distance(a, b) for a, b in permutations(every, 2)) / (len(every) - 1)
    return 1 - observed / expected


def agreement_with_peers(tasks, name, distance):
    """Return a slice's agreement with its peers. `tasks` has a list of (slice, value) for each task."""
    own = [
        (value, [peer for other, (_, peer) in enumerate(answers) if other != place])
        for answers in tasks
        for place, (of_slice, value) in enumerate(answers)
        if of_slice == name and len(answers) > 1
    ]

    def mean_distance(value, peers):
        return sum(distance(value, peer) for peer in peers) / len(peers)

    observed = sum(mean_distance(value, peers) for value, peers in own) / len(own)
    expected = sum(mean_distance(value, peers) for value, _ in own for _, peers in own) / len(own) ** 2
    return 1 - observed / expected


def label_task(given, accuracies, prior, eases, prevalence):
    """Return the likelihood of one task's labels, and the posterior of each class.

    Class 0 is the commonest. Each worker has an accuracy on it and one on the rest, and errs evenly.
    """
    prior = [share * math.exp(prevalence * (true == 0)) for true, share in enumerate(prior)]
    joint = [share / sum(prior) for share in prior]
    for true in range(len(prior)):
        for label, both, ease in zip(given, accuracies, eases, strict=True):
            accuracy = both[true > 0]
            accuracy = 1 / (1 + (1 - accuracy) / accuracy * math.exp(-ease))
            joint[true] *= accuracy if label == true else (1 - accuracy) / (len(prior) - 1)
    return sum(joint), [each / sum(joint) for each in joint]


def rating_log_likelihood(ratings, precisions, eases):
    """Return the log likelihood of one task's ratings, up to a constant, by summing over a grid of truths."""
    total = 0
    for step in range(-4_000, 4_000):
        density = 1
        for rating, precision, ease in zip(ratings, precisions, eases, strict=True):
            precision *= math.exp(ease)
            density *= math.sqrt(precision) * math.exp(-precision * (rating - step / 200) ** 2 / 2)
        total += density
    return math.log(total)
