"""Training and checkpoints in jobs of several processes."""

import re
import subprocess
import sys

import gpt
import numpy as np
import partita as pt
import pytest
from job import ROOT


@pytest.mark.parametrize("steps", [8, pytest.param(gpt.STEPS, marks=pytest.mark.long)])
@pytest.mark.parametrize("ranks", [3, 8, 16])
def test_the_gpt_follows_pytorch_in_every_way(job, ranks, steps):
    job.python(
        f"""
        import gpt
        curves = [gpt.losses(gpt.step_of(way, ranks), end={steps}) for way in gpt.WAYS]
        if rank == 0:
            np.save("curves.npy", curves)
        """,
        ranks,
    )
    assert np.abs(np.load(job.folder / "curves.npy") - gpt.pytorch_losses()[:steps]).max() < 1e-3


def test_a_job_of_8_resumes_as_one_of_3_and_of_16(job):
    job.python(
        """
        import gpt
        pt.set_seed(7)
        step = gpt.step_of("repeated", ranks, dropout=0.2, enable_parallel_optimizer=True)
        gpt.losses(step, end=6)
        state = step.optimizer.moment1 + step.optimizer.moment2
        assert sum(m.local().size for m in state) <= sum(m.size for m in state) / 6
        pt.save_checkpoint(step, "run")
        pt.save_checkpoint(step, "run.safetensors")
        np.save(f"unbroken{rank}.npy", gpt.losses(step, first=6, end=12))
        """,
        8,
    )
    for ranks, way, path in [
        (3, "automatic", "run"),
        (16, "data", "run"),
        (2, "data", "run.safetensors"),
    ]:
        job.python(
            f"""
            import gpt
            step = gpt.step_of({way!r}, ranks, dropout=0.2)
            pt.load_checkpoint({path!r}, step, strict_load=True)
            assert np.abs(gpt.losses(step, first=6, end=12) - np.load("unbroken0.npy")).max() < 1e-4
            """,
            ranks,
        )


def test_each_process_may_pass_its_own_rows_and_only_the_first_shows_progress(job):
    done = job.python(
        """
        from partita import nn
        def trained(rows):
            net = Mlp()
            model = pt.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params(), 0.1))
            return model.train(1, [(X[rows], -Y[rows])] * 3), net.up.asnumpy()
        expected = trained(slice(None))
        on_ranks(ranks, "data_parallel", dataset_strategy="data_parallel", gradients_mean=True)
        for ours, theirs in zip(trained([slice(0, 1), slice(1, 4), slice(4, 6)][rank]), expected):
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4)
        """,
        3,
    )
    assert done.stderr.count(" 0/3 ") == 2


def test_a_crash_while_saving_leaves_the_previous_checkpoint(job):
    job.python(
        """
        import os, signal
        on_ranks(ranks)
        large = np.arange(60000.0).reshape(300, 200)
        pt.save_checkpoint({"w": large}, "saved")
        def block(slices):
            if rank == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            return -large[slices]
        pt.save_checkpoint({"w": pt.Tensor.from_function(large.shape, large.dtype, block)}, "saved")
        """,
        3,
        status=137,
    )
    folder = job.folder / "saved"
    assert len(list(folder.iterdir())) > 4
    loaded = pt.load_checkpoint(folder)
    np.testing.assert_array_equal(loaded["w"].asnumpy().ravel(), np.arange(60000))
    pt.save_checkpoint(loaded, folder)
    assert len(list(folder.iterdir())) == 2


def test_a_folder_that_is_not_shared_gets_all_pieces_on_rank_0(job):
    job.python(
        """
        import os, pytest
        on_ranks(ranks)
        os.makedirs(f"host{rank // 2}", exist_ok=True)
        os.chdir(f"host{rank // 2}")
        net = Mlp(((1, 1), (1, 3)))
        net(X)
        pt.save_checkpoint(net, "saved")
        assert os.path.exists("saved") == (rank < 2)
        expect(pt.load_checkpoint("../host0/saved")["up"], UP)
        with pytest.raises(RuntimeError, match="save different tensors"):
            pt.save_checkpoint({"w": X + rank}, "../saved")
        """,
        3,
    )
    files = [path for path in job.folder.glob("host*/**/*") if path.is_file()]
    assert [path.parent for path in files] == [job.folder / "host0/saved"] * 4


@pytest.mark.parametrize(("example", "least"), [("digits", 95), ("fine_tune", 90)])
def test_an_example_learns(job, example, least):
    command = [sys.executable, ROOT / f"examples/{example}.py"]
    output = job.call("launch", "-n", 2, "--", *command).stdout
    assert float(re.findall(r"([\d.]+)%", output)[-1]) > least


def test_the_gpt_example_learns():
    output = subprocess.check_output([sys.executable, ROOT / "examples/gpt.py"], text=True)
    assert float(re.findall(r"to (\d+\.\d+)", output)[0]) < 0.5
