"""For each line that it reads, times some calls and prints the median in nanoseconds. usage: RANK SIZE PORT"""
import statistics
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[3]}", rank=int(sys.argv[1]), world_size=int(sys.argv[2]))
value = torch.zeros(4)
for _ in sys.stdin:
    times = []
    for _ in range(300):
        start = time.perf_counter_ns()
        dist.all_reduce(value)
        times.append(time.perf_counter_ns() - start)
    print(statistics.median(times), flush=True)
