"""Average precision, attack outcomes, intervals and verdicts."""
