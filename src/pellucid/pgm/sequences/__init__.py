"""Models of sequences: Markov chains, hidden Markov models and state-space models."""
