"""Training on simulators, whose collection runs on the host."""
