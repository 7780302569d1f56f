"""A real Dask scheduler and two worker processes, on the loopback address only."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

import linelens

_NO_TORCH = "import sys; sys.modules['torch'] = None"  # as on a machine without PyTorch
_WORKER = """
import asyncio, sys
from distributed import Worker

async def serve():
    async with Worker(sys.argv[1], host="127.0.0.1", nthreads=1, dashboard=False, dashboard_address="127.0.0.1:0",
                      local_directory=sys.argv[2], memory_limit=0) as worker:
        await worker.finished()

asyncio.run(serve())
"""
_SCHEDULER = """
import asyncio
from distributed import Scheduler

async def serve():
    async with Scheduler(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(serve())
"""


@contextmanager
def running_cluster(folder, torch=False):
    """Yield the scheduler's address. The workers run in another folder than the test's commands."""
    home = Path(folder) / "workers"
    home.mkdir()
    search_path = os.pathsep.join([str(Path(__file__).parent), str(Path(linelens.__file__).parents[1])])
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": search_path}, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", _SCHEDULER], stdout=subprocess.PIPE, **options)]
    try:
        address = processes[0].stdout.readline().strip()
        worker = _WORKER if torch else _NO_TORCH + _WORKER
        processes += [subprocess.Popen([sys.executable, "-c", worker, address, home], **options) for _ in range(2)]
        with Client(address, set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address
    finally:
        for process in processes:
            process.kill()
            process.communicate()
