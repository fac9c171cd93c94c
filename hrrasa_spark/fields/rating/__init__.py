"""The kind `rating`: numbers on a scale, in one or more columns. Each task gets a weighted mean of each."""
