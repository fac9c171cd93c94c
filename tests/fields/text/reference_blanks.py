"""Compute the model of blanks in docs/method.md one cell at a time, as an oracle for the tests."""

from collections import Counter, defaultdict

from tests.fields.text.reference import prior_strength


def empty_probabilities(log, rounds):
    """Return the probability that each task's `note` is empty, after this many updates of the workers.

    The filled cells of a task are taken to agree if they are equal, and no text to recur in other tasks.
    """
    cells = defaultdict(list)
    for row in log.itertuples():
        cells[row.task].append((row.worker, row.note == ""))
    workers = set(log["worker"])
    texts = {task: [note for note in notes if note] for task, notes in log.groupby("task")["note"]}
    agreed = {task for task, notes in texts.items() if len(set(notes)) < len(notes)}
    most_skip_rate = 1 if 2 * len(agreed) > sum(len(notes) > 1 for notes in texts.values()) else 0.5

    def posteriors(share, skip, fill):
        found = {}
        for task, given in cells.items():
            if_empty, if_not = share * (task not in agreed), 1 - share
            for worker, is_blank in given:
                if_empty *= 1 - fill[worker] if is_blank else fill[worker]
                if_not *= skip[worker] if is_blank else 1 - skip[worker]
            found[task] = if_empty / (if_empty + if_not)
        return found

    def rates(probability, counts_blanks, by_worker):
        events, answers = Counter(), Counter()
        for task, given in cells.items():
            for worker, is_blank in given:
                answers[worker] += probability[task]
                events[worker] += probability[task] * (is_blank == counts_blanks)
        crowd = (sum(events.values()) + 1) / (sum(answers.values()) + 10)
        crowd = min(crowd, most_skip_rate if counts_blanks else 0.5)
        if not by_worker:
            return dict.fromkeys(workers, crowd)
        seen = [(events[worker], answers[worker]) for worker in workers if answers[worker] >= 1]
        strength = prior_strength(seen, crowd * (1 - crowd))
        return {
            worker: (events[worker] + strength * crowd) / (answers[worker] + strength) for worker in workers
        }

    empty = posteriors(0.5, dict.fromkeys(workers, 0.1), dict.fromkeys(workers, 0.1))
    for by_worker in [False] * 200 + [True] * rounds:
        not_empty = {task: 1 - probability for task, probability in empty.items()}
        share = (sum(empty.values()) - 1) / len(cells)
        empty = posteriors(share, rates(not_empty, True, by_worker), rates(empty, False, by_worker))
    return empty
