"""The memory map, checked by playing each plan's reads and writes on an arena of owners."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brownout.graph import load_graph
from brownout.plan import Classifier, Training, make_plan
from brownout.strategies import RELU, Recipe, networks
from tests.support.effort import EFFORT

OPTIONS = [
    {},
    {"training": Training(target="given")},
    {"training": Training(loss="cross_entropy", layers=1)},
    {"training": Training(target="given", biases_only=True)},
    {"head": Classifier(features="output")},
]


def assert_no_value_is_lost(plan):
    """Whatever a step reads must be the buffer's own bytes, which no other has written over."""
    numbers = {buffer: number for number, buffer in enumerate(plan.addresses)}
    owners, last = np.full(plan.ram_bytes, -1), dict.fromkeys(plan.addresses)

    def claim(buffer):
        start = plan.addresses[buffer]
        assert start % 4 == 0
        owners[start : start + buffer.size_bytes] = numbers[buffer]
        last[buffer] = slice(start, start + buffer.size_bytes)

    def intact(buffer):
        return last[buffer] is not None and (owners[last[buffer]] == numbers[buffer]).all()

    state = [buffer for buffer in plan.addresses if buffer.space == "state"]
    for buffer in filter(None, (*state, plan.input, plan.targets)):
        claim(buffer)
    for step in plan.steps:
        operands = {n: op for n, op in step.operands.items() if op.buffer.space != "flash"}
        fresh = {op.buffer for op in operands.values() if last[op.buffer] is None and not op.reads}
        fresh |= {op.buffer for op in operands.values() if last[op.buffer] is None and op.writes}
        for buffer in fresh - {operands[step.overwrites[0]].buffer} if step.overwrites else fresh:
            claim(buffer)
        assert all(intact(op.buffer) for op in operands.values() if last[op.buffer]), step.name
        assert all(last[op.buffer] or op.buffer in fresh for op in operands.values()), step.name
        if step.overwrites:
            new, old = (operands[name].buffer for name in step.overwrites)
            claim(new)
            assert intact(old) or plan.addresses[new] == plan.addresses[old], step.name
            assert all(intact(op.buffer) for op in operands.values() if op.buffer is not old)
    assert all(map(intact, [*state, plan.output]))


@settings(max_examples=40 * EFFORT, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["int8", "float32"]).flatmap(networks))
def test_no_buffer_is_written_over_while_it_is_needed(recipe):
    graph = recipe.behind("batch_norm").graph()
    for options in OPTIONS:
        assert_no_value_is_lost(make_plan(graph, **options))


def test_the_check_sees_an_overlap():
    plan = make_plan(Recipe((8,), "float32").then("dense", outputs=8).graph())
    plan.addresses[plan.output] = plan.addresses[plan.input] + 4
    with pytest.raises(AssertionError):
        assert_no_value_is_lost(plan)


def test_a_chain_of_elementwise_layers_works_in_place():
    recipe = Recipe((1, 50, 5), "float32").then("batch_norm").then("tanh").then("clip", clamp=RELU)
    plan = make_plan(recipe.then("softmax").then("quantize", dtype="int8").graph())
    assert plan.ram_bytes - plan.state_bytes == 4 * 250


def test_an_input_that_a_branch_still_needs_is_kept():
    plan = make_plan(Recipe((100,), "float32").then("tanh").then("add", 0, 1).graph())
    assert plan.ram_bytes - plan.state_bytes == 2 * 400


def test_depth_costs_no_memory():
    def arena_bytes(depth):
        recipe = Recipe((64,), "float32")
        for _ in range(depth):
            recipe = recipe.then("dense", outputs=64)
        return make_plan(recipe.graph()).ram_bytes

    assert arena_bytes(20) <= arena_bytes(1) + 4 * 64


def test_kws_needs_at_most_24_kb(outside_data):
    plan = make_plan(load_graph(outside_data / "models/kws_qdq.onnx"))
    assert plan.ram_bytes <= 24_000
    assert_no_value_is_lost(plan)
