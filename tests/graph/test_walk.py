"""Drawn ONNX graphs mean what onnxruntime says, after import and on the chip."""

import onnx
import pytest

from brownout.graph import assert_network_matches, load_graph, run_onnxruntime
from brownout.plan import make_plan
from brownout.strategies import examples, random_inputs
from tests.support.effort import EFFORT
from tests.support.kernels import Rig
from tests.support.onnx_models import imported, model
from tests.support.onnx_scripts import scripts


def assert_runs_on_the_chip(sources):
    rig = Rig(make_plan(load_graph(source)) for source in sources)
    for source, plan in zip(sources, rig.plans, strict=True):
        samples = random_inputs(plan.graph)
        outcome = rig.select(plan).trace(samples[0])
        outcome.assert_layers_match_onnxruntime()
        assert_network_matches(plan.graph, outcome.output, run_onnxruntime(source, samples))


@pytest.mark.parametrize("rounds", [False, True], ids=["float", "qdq"])
@pytest.mark.parametrize("seed", range(EFFORT))
def test_drawn_graphs(rounds, seed):
    sources = [script.model() for script in examples(scripts(rounds), 50, seed)]
    for source in sources:
        imported(source)
    assert_runs_on_the_chip(sources[-25:])


def test_names_that_look_like_code_or_paths_stay_names():
    source = model("a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w)", (1, 4), w=(4, 4))
    odd = '*/ #error "\\\n../../%s µ'
    source = onnx.compose.add_prefix(source, odd)
    source.graph.name = odd
    for node in source.graph.node:
        node.name = odd + node.op_type
    source.graph.node[-1].name += "_2"
    assert load_graph(source).layers[0].name == f"{odd}MatMul"
    assert_runs_on_the_chip([source])
