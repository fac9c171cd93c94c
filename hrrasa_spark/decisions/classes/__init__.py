"""Quality by class: precision, recall, the confusion matrix, and the limits on recall."""
