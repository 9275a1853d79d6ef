"""Accumulators, rollback and checkpoints."""
