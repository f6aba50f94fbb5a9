"""What ground a model has looked at, and the chance that it would have seen a person there."""
