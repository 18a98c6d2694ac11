"""`plan --html`, in Chromium."""

import shutil

import onnx
import pytest
from benchmarks.models import transformer
from job import squeeze_model
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(job, browser):
    """Opens a plan's page, which must raise no error and load nothing else."""
    page = browser.new_page()
    url = (job.folder / "plan.html").as_uri()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    page.on("request", lambda request: request.url == url or faults.append(request.url))

    def open_page(model, ranks, pins=None, options=()):
        job.plan(model, ranks, pins=pins, options=["--html", "plan.html", *options])
        page.goto(url)
        return page

    yield open_page
    page.close()
    assert faults == []


def test_shows_shards_transfers_and_ranks(show):
    page = show(squeeze_model(False), 16, {"s": [[1, 1, 8, 1]], "y": [[2, 8], [2, 8]]})
    assert page.locator(".row > span:first-child").all_inner_texts() == [
        "Squeeze",
        "exchange",
        "Mul",
    ]
    assert page.locator("#graph path").count() == 2
    assert "7 KiB" in page.inner_text("#transfers")
    received = page.locator("#ranks > div").nth(2).locator("title").all_text_contents()
    assert received == [f"rank {r}: {0 if r in (0, 15) else 512} B" for r in range(16)]

    page.click(".row.transfer")
    assert page.inner_text("#details h2") == "exchange s"
    # The colour near the corner of each of the 2 x 8 shards is that rank's in the charts.
    colours = page.locator("#details canvas").last.evaluate("""(canvas) =>
        Array.from({length: 16}, (_, r) => canvas.getContext("2d").getImageData(
            canvas.width / 8 * (r % 8) + 8, canvas.height / 2 * (r >> 3) + 8, 1, 1).data)
        .map((rgb) => `rgb(${rgb[0]}, ${rgb[1]}, ${rgb[2]})`)""")
    bars = page.locator("#ranks > div").first.locator("rect")
    assert colours == bars.evaluate_all("(bars) => bars.map((bar) => getComputedStyle(bar).fill)")
    assert len(set(colours)) == 16


def test_folds_repeated_layers(job, show):
    model = transformer(job.folder / "deep.onnx", layers=41)
    page = show(model, 8, options=["--dim", "batch=2", "--dim", "tokens=128"])
    assert page.inner_text("#summary").startswith("2051 operators")
    assert page.locator(".row").count() < 200
    page.click(".fold")
    assert page.locator(".row").count() > 2051
    page.click(".fold")
    page.fill("#find", "23/scores")
    page.click(".row")
    assert page.inner_text("#details h2") == "MatMul 23/scores"


def test_names_stay_text(job, show):
    name = "</script><!--<img src=x onerror=\"document.title='run'\">&amp; PAGE_DATA é"
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Relu", [name + "in"], [name])],
        "graph",
        [onnx.helper.make_tensor_value_info(name + "in", onnx.TensorProto.FLOAT, [3])],
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3])],
    )
    onnx.save(onnx.helper.make_model(graph), job.folder / "<b>.onnx")
    page = show(job.folder / "<b>.onnx", 5)
    assert page.inner_text("#details h2") == f"Relu {name}"
    assert page.title() == "<b>.onnx: Partita plan"
    assert page.locator("img, b").count() == 0


def test_shows_stages_and_their_idle_time(job, show):
    model = transformer(job.folder / "bert.onnx", 2)
    staging = ["--pipeline-stages", 2, "--micro-batches", 3]
    page = show(model, 4, options=["--dim", "batch=6", "--dim", "tokens=16", *staging])
    assert page.locator("#stages svg").count() == 2 and page.locator("#stages rect").count() == 6
    assert "Stage 1, ranks 2 to 3" in page.locator("#stages").inner_text()
    assert "to stage 1" in page.locator("#transfers").inner_text()
