"""From logs to one chosen policy: the split, the candidates, the time that they get, and the choice."""
