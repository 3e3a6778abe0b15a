"""Small programs that hang, crash or only look so. usage: faults.py NAME [spawn|fork|twice|parent|srun|nodes|mpi SIZE PORT]

A line that a verdict must name ends in a comment with a word of its own.
"""
import os
import subprocess
import sys
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def warm_up():
    for _ in range(3):
        tensor = torch.ones(4)
        holders = sys.getrefcount(tensor)
        dist.all_reduce(tensor)
        # A thread of Gloo's that lets go of it while Python shuts down aborts the process.
        while tensor._use_count() > 1 or sys.getrefcount(tensor) > holders:
            time.sleep(0.001)


def lone_barrier(rank):
    warm_up()
    if rank == 0:
        dist.barrier()  # lone
    dist.all_reduce(torch.ones(4))  # others


def both_receive(rank):
    warm_up()
    dist.recv(torch.ones(4), src=1 - rank, tag=7)  # receive


def both_send(rank):
    dist.send(torch.ones(4), dst=1 - rank)  # send


def uneven_ddp(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    for _ in range(3 if rank == 2 else 4):
        model(torch.ones(2, 8)).sum().backward()  # backward
    dist.barrier()


def future(rank):
    warm_up()
    if rank == 1:
        threading.Event().wait()  # absent
    dist.all_reduce(torch.ones(4), async_op=True).get_future().wait()  # future


def subprocess_stuck(rank):
    if rank == 1:
        subprocess.run([sys.executable, __file__, "sleeper"], check=True)  # subprocess
    dist.barrier()


def sleeper():
    threading.Event().wait()  # sleeper


def lone_group(rank):
    if rank == 0:
        dist.new_group([0, 1])  # group
    dist.barrier()


def uneven_fsdp(rank):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model = fully_shard(torch.nn.Linear(8, 8), mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    for _ in range(3 if rank == 1 else 4):
        model(torch.ones(2, 8)).sum().backward()  # sharded
    dist.barrier()


def exception(rank):
    warm_up()
    if rank == 1:
        print({}["missing"])  # raises
    warm_up()


def exception_with_clean_up(rank):
    try:
        exception(rank)
    finally:
        dist.destroy_process_group()


def exception_behind_thread(rank):
    threading.Thread(target=threading.Event().wait).start()
    exception(rank)


def loader_raises(rank):
    def collate(batch):
        return batch[4] if rank == 1 else batch  # collate

    for _ in torch.utils.data.DataLoader(range(4), num_workers=1, collate_fn=collate, multiprocessing_context="fork"):
        dist.barrier()


def times_out(rank):
    if rank == 1:
        threading.Event().wait()
    dist.monitored_barrier(timeout=timedelta(seconds=1))  # timeout


def early_exit(rank):
    warm_up()
    if rank == 1:
        os._exit(0)  # or torchrun may end it first, as in early_close
    warm_up()


def early_close(rank):
    warm_up()
    if rank == 1:
        dist.destroy_process_group()
        threading.Event().wait()
    warm_up()


def sender_leaves(rank):
    """Rank 1 fails for want of rank 2, and rank 0 for want of rank 1."""
    warm_up()
    if rank < 2:
        dist.recv(torch.ones(4), src=rank + 1)


def receiver_leaves(rank):
    warm_up()
    if rank == 0:
        dist.send(torch.ones(4), dst=1)


def receive_times_out(rank):
    warm_up()
    if rank:
        threading.Event().wait()
    dist.irecv(torch.ones(4), src=2).wait(timedelta(seconds=1))  # unanswered


def fails_once(rank):
    if not os.path.exists(f"failed{rank}"):
        open(f"failed{rank}", "w").close()
        exception(rank)
    lone_barrier(rank)


def late_thread(rank):
    """Healthy: both main threads wait for a message that another thread will send."""
    def send_later():
        time.sleep(5)
        dist.send(torch.ones(4), dst=1 - rank)

    thread = threading.Thread(target=send_later)
    thread.start()
    dist.recv(torch.ones(4), src=1 - rank)
    thread.join()


def timed_wait(rank):
    """Healthy: each gives up waiting for a collective that the other has yet to issue."""
    groups = [dist.new_group([0, 1]), dist.new_group([0, 1])]
    first = dist.all_reduce(torch.ones(4), group=groups[rank], async_op=True)
    try:
        first.wait(timedelta(seconds=5))
    except RuntimeError:
        pass
    dist.all_reduce(torch.ones(4), group=groups[1 - rank])
    first.wait()


def every_operation(rank):
    """Each of them, and then a hang, so that what was recorded can be looked at."""
    size, one = dist.get_world_size(), torch.ones(4)
    many = [torch.ones(4) for _ in range(size)]
    dist.broadcast(one, src=1)
    dist.reduce(one, dst=1)
    dist.all_gather(many, one)
    dist.all_gather_into_tensor(torch.ones(4 * size), one)
    dist.gather(one, many if rank == 1 else None, dst=1)
    dist.scatter(one, many if rank == 1 else None, src=1)
    dist.reduce_scatter_tensor(one, torch.ones(4 * size))
    dist.all_to_all_single(torch.ones(4 * size), torch.ones(4 * size))
    dist.monitored_barrier()
    dist.barrier()
    for work in [dist.isend(one, 1 - rank), dist.irecv(torch.ones(4))]:
        work.wait()
    dist.recv(one, src=1 - rank)


def with_mpi(rank):
    from mpi4py import MPI

    warm_up()
    if rank == 0:
        MPI.COMM_WORLD.Barrier()  # mpi
    dist.all_reduce(torch.ones(4))  # torch


def start(rank, name, size=-1, port=None):
    if name == "late_start" and rank == 1:
        threading.Event().wait()  # late
    if name == "fails_once":  # torchrun's own store would still have the first run's addresses
        store = f"file://{os.getcwd()}/store{os.path.exists(f'failed{rank}')}"
        dist.init_process_group("gloo", store, rank=rank, world_size=int(os.environ["WORLD_SIZE"]))
    elif port:
        dist.init_process_group("gloo", f"tcp://{os.environ.get('MASTER_ADDR', '127.0.0.1')}:{port}", rank=rank, world_size=size)  # tcp
    else:
        dist.init_process_group("gloo")  # init
    globals()[name](rank)
    dist.destroy_process_group()  # or a thread of Gloo's may abort the process as Python exits


def nothing(rank):
    dist.barrier()


def start_on_node(local_rank, name, size, port):
    time.sleep(5 * local_rank)  # long enough for a collector to take its node's ranks for complete
    start(2 * int(os.environ["SLURM_NODEID"]) + local_rank, name, size, port)


def main(name, how=None, size=None, port=None):
    if name == "sleeper":
        sleeper()
    elif how == "twice":
        for each in ("nothing", name):
            mp.start_processes(start, (each, int(size), port), nprocs=int(size), start_method="fork")
    elif how == "parent":  # as Lightning does
        subprocess.Popen([sys.executable, __file__, name, "child", size, port])
        start(0, name, int(size), port)
    elif how == "child":
        start(1, name, int(size), port)
    elif how == "nodes":
        mp.spawn(start_on_node, (name, int(size), port), nprocs=2)
    elif how is None:
        start(int(os.environ["RANK"]), name)
    elif how == "srun":
        start(int(os.environ["SLURM_PROCID"]), name, int(size), port)
    elif how == "mpi":
        from mpi4py import MPI

        start(MPI.COMM_WORLD.rank, name, int(size), port)
    else:
        mp.start_processes(start, (name, int(size), port), nprocs=int(size), start_method=how)


if __name__ == "__main__":
    main(*sys.argv[1:])
