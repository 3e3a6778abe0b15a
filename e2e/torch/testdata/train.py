"""Trains a small model, and prints each loss exactly. usage: train.py ddp|fsdp"""
import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
torch.manual_seed(1)
data = TensorDataset(torch.randn(480, 16), torch.randn(480, 4))
model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 4))
if sys.argv[1] == "ddp":
    model = DistributedDataParallel(model, bucket_cap_mb=0.001)
else:
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step, (inputs, wanted) in enumerate(DataLoader(data, 8, sampler=DistributedSampler(data), num_workers=1)):
    optimizer.zero_grad()
    loss = (model(inputs) - wanted).square().mean()
    loss.backward()
    optimizer.step()
    dist.all_reduce(total := loss.detach())
    if dist.get_rank() == 0:
        print(f"step {step} loss {total.item().hex()}")
dist.barrier()
dist.destroy_process_group()
sys.stdout.flush()
# A thread of Gloo's may still be letting go of a tensor, and aborts the process if Python is shutting down.
os._exit(0)
