import partita as pt
import pytest


@pytest.fixture(autouse=True)
def fresh_context():
    yield
    pt.reset_auto_parallel_context()
    pt.set_context(mode=pt.GRAPH_MODE, graph_kernel_flags="", enable_graph_kernel=True)
