"""The kind `date`: a date that was written down, however it was spelt."""
