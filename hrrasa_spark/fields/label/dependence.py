"""How far the answers to one task err together, which decides how sure a label's probabilities may be.

The E-step measures ρ, the correlation between two answers about the truth that it has inferred. Where most of
a task's workers share an error, that error is taken for the truth and adds nothing to ρ. So ρ shows that
errors are shared, and understates by how much. The full correlation ρ* has a multiple of its odds:

    r = ρ max(0, 1 − s² / ρ²)        ρ* / (1 − ρ*) = 15 r / (1 − r)        ρ* ≥ ρ

s = 1 / √pairs is the standard error of ρ among independent workers, and r is the James–Stein estimate. Where
workers err independently, r is 0 or close to it, and the probabilities are those of Dawid and Skene's model.
"""

# No log without gold can show this. The public label sets are best calibrated by factors from 1 to over 20.
_HIDDEN_FACTOR = 15


def full_correlation(correlation: float, pairs: float) -> float:
    """Return ρ*, given ρ and the number of unordered pairs of answers on which it was measured."""
    squared_z = correlation**2 * pairs
    if squared_z <= 1:
        return correlation
    beyond_chance = correlation * (1 - 1 / squared_z)
    return max(correlation, _HIDDEN_FACTOR * beyond_chance / (1 + (_HIDDEN_FACTOR - 1) * beyond_chance))
