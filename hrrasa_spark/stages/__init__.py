"""What happens to one batch of whole tasks, between tables and kernels. Any runner can map these."""
