"""Small networks that learn, for the tests of the runtime and the budget."""

from brownout.plan import Training, make_plan
from brownout.strategies import Builder, random_inputs


def scaler(width=8, channels=96, seed=0):
    """An autoencoder in float32 whose weights take several blocks of a checkpoint."""
    net = Builder((1, width, channels), "float32", seed)
    net.batch_norm(net.tanh(net.batch_norm(net.input)))
    return net.graph(name="scaler")


def training(**shape):
    return make_plan(scaler(**shape), training=Training(learning_rate=0.5))


def samples(plan, count):
    return random_inputs(plan.graph, count)
