"""The time and memory of one assessment of 16,000 rows, with imports and compilation."""

import os
import resource
import tempfile
import time

with tempfile.TemporaryDirectory() as empty_cache:
    os.environ["XDG_CACHE_HOME"], started = empty_cache, time.perf_counter()

    import cases
    import numpy as np
    from tasks import Tank

    import offrl

    task = Tank(seed=0, episodes=200)
    offrl.assess(cases.controller(task, 3 * np.array(task.logged_settings)), cases.make_logs(task, 0))

peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{time.perf_counter() - started:.0f} s, {time.process_time():.0f} s of CPU, {peak:,.0f} MB")
