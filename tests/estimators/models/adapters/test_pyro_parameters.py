"""A wrapped Pyro model keeps its parameters and modules as they were."""

import warnings

import numpy as np
import pytest

from gradnoise.estimators import from_pyro
from gradnoise.estimators.models.evaluation import Evaluator
from gradnoise.reports import measure, run

pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")


class Spread(pyro.nn.PyroModule):
    def __init__(self, value):
        super().__init__()
        self.spread = pyro.nn.PyroParam(torch.tensor(value), torch.distributions.constraints.positive)

    def forward(self):
        pyro.sample("x", pyro.distributions.Normal(0.0, self.spread))


def gradient_at_one(model):
    return Evaluator(from_pyro(model))(np.ones((1, 1)))[1].item()


def test_a_loaded_store_gives_a_module_its_values_as_it_does_in_pyro():
    with pyro.get_param_store().scope():
        Spread(0.5)()
        fresh = Spread(1.0)
        assert gradient_at_one(fresh) == pytest.approx(4)
        assert pyro.poutine.trace(fresh).get_trace().nodes["x"]["fn"].scale.item() == pytest.approx(0.5)


def test_a_module_may_keep_its_parameters_out_of_the_store():
    with pyro.settings.context(module_local_params=True):
        assert gradient_at_one(Spread(0.5)) == pytest.approx(4)


def test_a_plate_may_subsample_a_parameter():
    def model():
        mean = pyro.sample("mean", pyro.distributions.Normal(0.0, 1.0))
        with pyro.plate("rows", 3, subsample_size=2):
            spread = pyro.param("spread", torch.tensor([0.5, 1.0, 2.0]), event_dim=0)
            pyro.sample("y", pyro.distributions.Normal(mean, spread), obs=torch.tensor(0.0))

    assert gradient_at_one(model) == pytest.approx(1 + 4 + 1 + 0.25)


def test_a_batch_norm_keeps_its_running_statistics():
    layer, rows = torch.nn.BatchNorm1d(1).double(), torch.arange(4.0).double()[:, None]

    def model():
        pyro.module("layer", layer)
        pyro.sample("x", pyro.distributions.Normal(layer(rows)[0, 0], 1.0))

    assert [*from_pyro(model).params] == ["layer.weight", "layer.bias"]
    assert gradient_at_one(model) == pytest.approx(1 + 1.5 / 1.25**0.5, rel=1e-4)
    assert (layer.num_batches_tracked, layer.running_mean, layer.track_running_stats) == (0, 0, True)


@pytest.mark.slow
def test_a_trained_parameter_goes_with_its_model_to_another_process():
    with pyro.get_param_store().scope(), warnings.catch_warnings(action="ignore"):
        pyro.param("spread", torch.tensor(0.5), constraint=torch.distributions.constraints.positive)
        adapted = from_pyro(lambda: pyro.sample("x", pyro.distributions.Normal(0.0, pyro.param("spread"))))
    assert Evaluator(adapted)(np.ones((1, 1)))[1].item() == pytest.approx(4)
    table = run({"data": adapted, "measure": "variance", "draws": 256}).table
    expected = measure(adapted, draws=256).variance.value
    assert table.value[table.metric == "variance"].item() == pytest.approx(expected)
