import numpy as np
import partita as pt
import pytest
from networks import UP, Of, X, expect
from partita import communication, context, ops


def test_settings_are_kept_until_reset():
    context.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=8, global_rank=3)
    pt.set_auto_parallel_context(full_batch=False, memory_limit="2GiB")
    keys = ["parallel_mode", "device_num", "global_rank", "dataset_strategy", "memory_limit"]
    values = [pt.get_auto_parallel_context(key) for key in keys]
    assert values == ["auto_parallel", 8, 0, "data_parallel", 2**31]
    communication.init()
    assert (communication.get_rank(), communication.get_group_size()) == (0, 1)
    pt.reset_auto_parallel_context()
    values = [pt.get_auto_parallel_context(key) for key in keys]
    assert values == ["stand_alone", 1, 0, "full_batch", None]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"devices": 2}, 'no setting "devices" here; there are parallel_mode, device_num'),
        ({"parallel_mode": "auto"}, "one of 'stand_alone', "),
        ({"device_num": 0}, "at least 1"),
        ({"device_num": 10**6}, "at most 4096"),
        ({"memory_limit": "lots"}, "memory_limit"),
        ({"full_batch": True, "dataset_strategy": "data_parallel"}, "contradict"),
    ],
)
def test_a_bad_setting_changes_nothing(settings, message):
    with pytest.raises(ValueError, match=message):
        pt.set_auto_parallel_context(search_mode="sharding_propagation", **settings)
    assert pt.get_auto_parallel_context("search_mode") == "dynamic_programming"


def test_other_devices_and_unknown_fusion_flags_warn():
    with pytest.warns(UserWarning, match="on the CPU"):
        pt.set_context(device_target="GPU")
    with pytest.warns(UserWarning, match="--enable_stitch is ignored"):
        pt.set_context(graph_kernel_flags="--enable_stitch --opt_level=1")
    with pytest.raises(ValueError, match="0 to 3"):
        pt.set_context(graph_kernel_flags="--opt_level=4")


def test_the_fusion_settings_shape_the_plan(tmp_path, monkeypatch):
    net = Of(lambda x: ops.relu(x @ pt.Tensor(UP)) * 2)

    def fusions(**settings):
        pt.set_context(**settings)
        expect(net(pt.Tensor(X)), np.maximum(X @ UP, 0) * 2)
        return [op["fusion"] for op in net.compile(pt.Tensor(X)).to_dict()["ops"]]

    assert fusions() == [1, 1, 1]
    assert fusions(enable_graph_kernel=False) == [0, 0, 0]
    assert fusions(enable_graph_kernel=True, graph_kernel_flags="--opt_level=1") == [0, 1, 1]
    assert fusions(graph_kernel_flags="--opt_level=1 --enable_cluster_ops=MatMul") == [1, 1, 1]
    assert fusions(graph_kernel_flags="--disable_cluster_ops=Mul") == [1, 1, 0]
    assert fusions(graph_kernel_flags="--enable_cluster_ops_only=Relu,Mul") == [0, 1, 1]
    with pytest.warns(UserWarning, match='"Rellu"'):
        fusions(graph_kernel_flags="--disable_cluster_ops=Rellu")
    monkeypatch.chdir(tmp_path)
    fusions(graph_kernel_flags="--dump_as_text")
    (dump,) = (tmp_path / "graph_kernel_dump").iterdir()
    assert dump.read_text().count("F1") == 3
