"""partita.array where ranks are processes, and under the libraries that take such arrays."""

import numpy as np
import pytest


def test_all_processes_record_the_same_whatever_their_garbage_and_save_together(job):
    job.python(
        """
        import gc
        import partita.array as xp

        gc.disable()
        u = xp.random.default_rng(0).random((600, 500))
        expected = np.asarray(u)
        assert np.prod(u.layout.pieces) == 3
        for turn in range(120):
            half = u / 2
            cycle = [half]
            cycle.append(cycle)
            u = half + xp.roll(half, 1, axis=0)
            del half, cycle
            expected = expected / 2 + np.roll(expected / 2, 1, 0)
            if rank == 1:
                gc.collect(0)
                repr(u)
        np.testing.assert_allclose(u, expected)
        for name in ("u.h5", "u.zarr", "u.npz", "u.npy"):
            pt.save(name, u * 1j)
            np.testing.assert_allclose(pt.load(name, layout=(1, 3)).asnumpy(), expected * 1j)
        try:
            pt.save("u.npy/below.h5", u)
        except ValueError as error:
            assert "cannot write" in str(error)
        else:
            raise AssertionError("it has been saved below a file")
        """,
        3,
    )


def test_scikit_learn_and_scipy_give_numpys_answers_on_sharded_arrays(job, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    job.python(
        """
        import partita.array as xp
        import sklearn
        from scipy import cluster, fft, integrate, signal, special, stats
        from sklearn.decomposition import PCA
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.linear_model import Ridge

        sklearn.set_config(array_api_dispatch=True)
        rng = np.random.default_rng(0)
        classes = rng.integers(3, size=30_000)
        table = rng.normal(size=(30_000, 20)) * np.arange(1, 21) + rng.normal(size=(3, 20))[classes]
        target = table @ rng.normal(size=20) + rng.normal(size=30_000)
        x = pt.shard(lambda x: x, ((3, 1),), ((3, 1),))(xp.asarray(table))
        calls = [
            lambda x, y, c: PCA(4, svd_solver="full").fit_transform(x),
            lambda x, y, c: PCA(4).fit(x).transform(x),
            lambda x, y, c: Ridge(solver="svd").fit(x, y).predict(x),
            lambda x, y, c: abs(LinearDiscriminantAnalysis().fit(x, c).transform(x)),
            lambda x, y, c: LinearDiscriminantAnalysis().fit(x, c).predict_proba(x),
            lambda x, y, c: fft.irfft2(fft.rfft2(x) ** 2) / 1e6,
            lambda x, y, c: special.logsumexp(x, axis=0) + special.softmax(x, axis=1),
            lambda x, y, c: stats.zscore(x) + stats.skew(x) + stats.ttest_1samp(x, 0.0).pvalue,
            lambda x, y, c: stats.pearsonr(x[:, 0], y).statistic + integrate.trapezoid(y),
            lambda x, y, c: cluster.vq.whiten(x),
            lambda x, y, c: signal.fftconvolve(y, y[:50]),
        ]
        for number, call in enumerate(calls):
            with pt.profile() as profile:
                ours = call(x, xp.asarray(target), xp.asarray(classes))
            assert isinstance(ours, xp.Array), number
            assert number > 1 or profile.bytes_received < table.nbytes / 4, profile
            theirs = call(table, target, classes)
            np.testing.assert_allclose(ours, theirs, 1e-7, 1e-7, err_msg=str(number))
        """,
        3,
    )


@pytest.mark.alone
@pytest.mark.parametrize(
    ("function", "shape", "scale"),
    [("fft.fftn", (256, 128, 128), 1j), ("argsort", 2**23, 1), ("argsort", 2**23, 0)],
)
def test_on_16_ranks_no_process_grows_by_three_times_its_share(job, function, shape, scale):
    np.save(job.folder / "x.npy", np.random.default_rng(0).random(shape) * scale)
    job.python(
        f"""
        import resource
        import partita.array as xp

        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

        float(xp.sum(xp.sort(xp.arange(99))))
        before = peak()
        x = xp.asarray(pt.load("x.npy"))
        result = xp.{function}(x)
        assert np.prod(result.layout.pieces) == 16
        shares = (peak() - before) / ((x.nbytes + result.nbytes) / 16)
        print(f"{{shares:.2f}} shares")
        assert shares < 3
        """,
        16,
    )
