"""The default model of labels, written again from docs/labels.md, with loops and no code of ours."""

import itertools
import math

import numpy as np
from scipy.special import expit, logit, softmax


def log_evidence(counts, pseudo_counts):
    """Return the log probability of one sequence with these counts, under a Dirichlet prior."""
    cells = [(count, prior) for count, prior in zip(counts, pseudo_counts, strict=True) if prior > 0]
    of_cells = sum(math.lgamma(count + prior) - math.lgamma(prior) for count, prior in cells)
    return of_cells + math.lgamma(sum(pseudo_counts)) - math.lgamma(sum(pseudo_counts) + sum(counts))


def strength(rows, means):
    candidates = [len(rows[0]) * 2.0**power for power in range(-2, 14)]
    evidence = [
        sum(log_evidence(row, s * np.array(mean)) for row, mean in zip(rows, means, strict=True))
        for s in candidates
    ]
    return math.exp(softmax(evidence) @ np.log(candidates))


def shrunk(rows, means):
    s = strength(rows, means)
    return [(row + s * np.array(mean)) / (sum(row) + s) for row, mean in zip(rows, means, strict=True)], s


def pair(first, total):
    return np.array([first, total - first])


def accuracies(correct, answers, crowd, chance):
    abilities = np.linspace(-6, 6, 49)
    grid = expit(logit(crowd) + abilities)
    guess = np.exp(-abs(abilities)) * 1e-3 ** np.clip(4 * (logit(chance) - logit(grid)), 0, 1)
    prior = guess = guess / guess.sum()

    def posteriors(prior):
        return [
            softmax(np.log(prior) + c * np.log(grid) + (n - c) * np.log(1 - grid))
            for c, n in zip(correct, answers, strict=True)
        ]

    for _ in range(20):
        prior = (sum(posteriors(prior)) + guess) / (len(correct) + 1)
    means = np.array([posterior @ grid for posterior in posteriors(prior)])
    rounding = 12 * 16 / (means * (1 - means))
    return (correct + rounding * means) / (answers + rounding)


class LabelModel:
    """`tasks` is a list of tasks, each a list of (worker, label), both numbered from 0."""

    def __init__(self, tasks, workers, classes):
        self.tasks, self.workers, self.classes = tasks, range(workers), range(classes)
        self.diagonal_strength = self.error_strength = math.inf
        self.theta, self.rho = None, 0.0

    def fit(self, rounds):
        for _ in range(rounds):
            if self.theta is None:
                truths = [1.0 * (self.votes(task) == self.votes(task).max()) for task in self.tasks]
                truths = [truth / truth.sum() for truth in truths]
            else:
                truths = [softmax(self.score(task)) for task in self.tasks]
                self.rho = self.correlation(truths)
            self.m_step(truths)
        return self

    def posterior(self, task):
        pairs = sum(math.comb(len(each), 2) for each in self.tasks)
        beyond_chance = max(self.rho - 1 / (self.rho * pairs), 0) if self.rho else 0
        odds = 15 * beyond_chance / (1 - beyond_chance)
        return softmax(self.score(task) / (1 + (len(task) - 1) * max(self.rho, odds / (1 + odds))))

    def votes(self, task):
        return np.bincount([label for _, label in task], minlength=len(self.classes))

    def score(self, task):
        workers, labels = zip(*task, strict=True)
        log_prior = np.log(np.mean([self.class_shares[w] for w in workers], axis=0))

        def log_joint(labels):
            return log_prior + sum(np.log(self.theta[w, :, j]) for w, j in zip(workers, labels, strict=True))

        tally = np.mean([log_joint(dealt) for dealt in itertools.permutations(labels)], axis=0)
        effect = 1 + (len(task) - 1) * self.rho
        vote = self.vote_log_odds * self.votes(task)
        return effect * (log_joint(labels) - tally) + tally / effect + (1 - 1 / effect) * vote

    def correlation(self, truths):
        excess = most = 0.0
        for task, truth in zip(self.tasks, truths, strict=True):
            for (worker, own), (_, other) in itertools.permutations(task, 2):
                excess += (own == other) - truth @ self.theta[worker, :, other]
                most += 1 - truth @ self.theta[worker, :, own]
        return max(excess / most, 0)

    def m_step(self, truths):
        size = len(self.classes)
        counts = np.zeros((len(self.workers), size, size))  # (worker, true class, given class)
        for task, truth in zip(self.tasks, truths, strict=True):
            for worker, label in task:
                counts[worker, :, label] += truth
        effect = 1 + (counts.sum() / len(self.tasks) - 1) * self.rho
        met, right = counts.sum(axis=2), np.array([np.diag(matrix) for matrix in counts])
        crowd = (right.sum() + 3) / (met.sum() + 4)
        self.vote_log_odds = logit(crowd) + math.log(size - 1)

        weight = 1 / (1 + met / self.diagonal_strength) / effect
        pooled = [pair(weight[:, k] @ right[:, k], weight[:, k] @ met[:, k]) for k in self.classes]
        by_class = np.array(shrunk(pooled, [pair(crowd, 1)] * size)[0])[:, 0]
        ease, answers = met @ (by_class - crowd), met.sum(axis=1)
        ability = logit(accuracies(right.sum(axis=1) - ease, answers, crowd, 1 / size)) - logit(crowd)
        self.accuracy = expit(logit(crowd + ease / answers) + ability)

        diagonal = self.diagonals(right, met, expit(logit(by_class) + ability[:, None]))
        errors = self.error_shares(counts * (1 - np.eye(size)), ability, effect)
        self.theta = diagonal[:, :, None] * np.eye(size) + (1 - diagonal[:, :, None]) * errors

        shares = shrunk([sum(truths)], [np.full(size, 1 / size)])[0][0]
        if_alike = (np.mean(truths, axis=0) ** 2).sum()
        reliability = max((np.mean([truth @ truth for truth in truths]) - if_alike) / (1 - if_alike), 0.1)
        routing = reliability * strength(met / reliability, [met.sum(axis=0) / met.sum()] * len(met))
        self.class_shares = [(row + routing * shares) / (row.sum() + routing) for row in met]

    def diagonals(self, right, met, predicted):
        cells = list(itertools.product(self.workers, self.classes))
        rows = [pair(right[cell], met[cell]) for cell in cells]
        usual, s = shrunk(rows, [pair(predicted[cell], 1) for cell in cells])
        self.diagonal_strength, diagonal = s, np.array(usual)[:, 0].reshape(right.shape)
        for w in self.workers:
            own = [(pair(right[w, k], met[w, k]), s * pair(predicted[w, k], 1)) for k in self.classes]
            log_ratio = sum(log_evidence(row, [1, 1]) - log_evidence(row, prior) for row, prior in own)
            is_outlier = expit(log_ratio + logit(0.01))
            diagonal[w] = (1 - is_outlier) * diagonal[w] + is_outlier * (right[w] + 1) / (met[w] + 2)
        return diagonal

    def error_shares(self, errors, ability, effect):
        size = len(self.classes)
        weight = 1 / (1 + errors.sum(axis=2) / self.error_strength) / effect
        pooled = [weight[:, k] @ errors[:, k] for k in self.classes]
        crowd, _ = shrunk(pooled, (1 - np.eye(size)) / (size - 1))
        means = []
        for w, k in itertools.product(self.workers, self.classes):
            tilted = crowd[k] ** min(max(1 + ability[w] / self.vote_log_odds, 0), 2) * (crowd[k] > 0)
            means.append(tilted / tilted.sum())
        shares, self.error_strength = shrunk(errors.reshape(-1, size), means)
        return np.reshape(shares, errors.shape)
