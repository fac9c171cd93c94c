"""From a result to a decision: how good the batch is, what to relabel and whom to keep."""
