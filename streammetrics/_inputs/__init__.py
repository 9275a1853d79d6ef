"""What the arguments of a call mean: their shapes, the one mask, the rules and their errors."""
