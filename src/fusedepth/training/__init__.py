"""Training: losses, schedule, the loop and the run folder."""
