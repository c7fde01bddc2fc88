"""The time and memory of `assess` or `auto` on 16,000 rows, with imports and compilation."""

import argparse
import os
import resource
import tempfile
import time

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("command", choices=("assess", "auto"))
parser.add_argument("--budget", default="10m")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    os.environ["XDG_CACHE_HOME"], started = f"{folder}/cache", time.perf_counter()

    import cases
    import numpy as np
    from tasks import Tank

    import offrl

    task = Tank(seed=0, episodes=200)
    logs = cases.make_logs(task, 0)
    if arguments.command == "auto":
        verdict = offrl.auto(logs, out=f"{folder}/run", budget=arguments.budget, progress=False).verdict
    else:
        verdict = offrl.assess(cases.controller(task, 3 * np.array(task.logged_settings)), logs).verdict

peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(
    f"{verdict} in {time.perf_counter() - started:.0f} s, {time.process_time():.0f} s of CPU, {peak:,.0f} MB"
)
