"""The parts with which `offrl.auto` goes from logs to one chosen policy. Its workflow joins them.

In the order of use: `split` holds out episodes for the verdict, `candidates` lists the agents to train on the
rest and chooses among them, `budget` keeps the time, and `record` saves what is done for resuming.
"""
