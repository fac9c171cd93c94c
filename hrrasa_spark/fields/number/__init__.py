"""The kind `number`: a number that was written down, however it was spelt. The result is never a mean."""
