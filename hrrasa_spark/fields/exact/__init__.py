"""What the kinds share whose answer is either right or wrong: labels, sets, numbers and dates."""
