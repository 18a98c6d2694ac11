"""The job of scripts/soak: steps of training and calls for inference take turns."""

import resource
import sys
import time

import numpy as np
import partita as pt
from partita import communication, nn

MOST_GROWTH_KIB = 1024

pt.set_auto_parallel_context(parallel_mode="semi_auto_parallel", enable_parallel_optimizer=True)
up, down = nn.Dense(12, 20, has_bias=False), nn.Dense(20, 5, has_bias=False)
up.matmul.shard(((2, 1), (4, 1)))
down.matmul.shard(((4, 2), (1, 2)))
net = nn.SequentialCell(up, nn.Tanh(), down)
step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params()))
rng = np.random.default_rng(0)


def work(runs: int) -> int:
    """Returns the process's peak memory, in KiB."""
    for _ in range(runs // 2):
        x = rng.standard_normal((10, 12), np.float32)
        step(x, x[:, :5])
        assert np.isfinite(net(x).asnumpy()).all()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


runs, start = int(sys.argv[1]), time.monotonic()
warm = work(runs // 10)
growth = work(runs - runs // 10) - warm
seconds, rank = time.monotonic() - start, communication.get_rank()
sys.stdout.write(f"rank {rank}: {runs} runs in {seconds:.0f} s; {warm} KiB grew by {growth} KiB\n")
sys.exit(growth > MOST_GROWTH_KIB)
