"""The kind `label`: each answer is one of a set of classes."""
