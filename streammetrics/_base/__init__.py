"""What metrics, collections and wrappers have in common: reset, merge, clone and checkpoints."""
