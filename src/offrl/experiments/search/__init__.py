"""The parts with which `offrl.auto` goes from logs to one chosen policy. Its workflow joins them.

In the order of use: `split` holds out episodes for the verdict, `history` says how many observations a policy
needs, `candidates` lists the agents to train and chooses among them, and `standing` says what the logs allow
and whether the pick is fit to deploy. `searching` compares the candidates, and `making` trains them, or hands
`optimising` a form of tilt from `starts`. `budget` keeps the time, and `record` saves what is done for
resuming.
"""
