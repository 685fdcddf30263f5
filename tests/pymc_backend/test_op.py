import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import oracles
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.traversal import ancestors
from scipy import special, stats

import hierbandit as hb
from hierbandit._utils.compilation import compile_once
from hierbandit.likelihood import Likelihood
from hierbandit.pymc_backend.op import LikelihoodOp

# Outside JAX mode, Numba calls back into Python for the Op, and PyTensor warns about that.
OBJECT_MODE_WARNING = "Numba will use object mode to run LikelihoodOp"
pytestmark = pytest.mark.filterwarnings(f"ignore:{OBJECT_MODE_WARNING}:UserWarning")
parametrize_backend = pytest.mark.parametrize("mode", [None, "JAX"], ids=["default", "JAX"])

MODEL = hb.Model(hb.RL(), hb.PowerSoftmax())
TABLE = oracles.generate_trial_table(0, 2, [8, 8, 5])
# Swapping wins and losses changes the likelihood, and no array's shape.
SAME_SHAPE_TABLES = (TABLE, TABLE.assign(reward=1 - TABLE["reward"]))
PARAMETERS = np.array([[0.3, 0.6], [0.2, 0.5], [2.0, 4.0]])


def read_table(table):
    return hb.read_trials(table, arms=range(3))


def build_likelihood(table):
    trials = read_table(table)
    return Likelihood.from_trials(MODEL.agent, trials, trials.games["subject"].to_numpy(np.int64))


def compute_oracle(table, parameters=PARAMETERS):
    values = dict(zip(MODEL.agent.parameters, parameters[:, table["subject"]], strict=True))
    by_row = oracles.compute_log_likelihood(MODEL.agent, table, range(3), values)
    return np.bincount(table["subject"], by_row)


def compute_oracle_gradient(table):
    return oracles.compute_central_differences(
        lambda point: compute_oracle(table, point), PARAMETERS
    )


def count_likelihood_nodes(function):
    return sum(isinstance(node.op, LikelihoodOp) for node in function.maker.fgraph.apply_nodes)


def test_build_likelihood_swapped_rewards_changes_value_but_not_shapes():
    first, second = (
        jax.tree.map(np.shape, build_likelihood(table).backend) for table in SAME_SHAPE_TABLES
    )
    assert first == second
    assert (
        np.abs(compute_oracle(SAME_SHAPE_TABLES[0]) - compute_oracle(SAME_SHAPE_TABLES[1])).min()
        > 0.1
    )


@parametrize_backend
def test_op_value_and_gradient_match_oracle_with_one_node(mode):
    parameters = pt.dmatrix()
    weights = np.array([2.0, -0.5])
    by_cell, _ = LikelihoodOp(build_likelihood(TABLE))(parameters)
    outputs = [by_cell, pt.grad(by_cell @ weights, parameters)]
    function = pytensor.function([parameters], outputs, mode=mode)
    value, gradient = function(PARAMETERS)
    assert_allclose(value, compute_oracle(TABLE), rtol=1e-12)
    assert_allclose(gradient, weights * compute_oracle_gradient(TABLE), rtol=1e-6)
    assert count_likelihood_nodes(function) == 1


def test_pullback_second_derivative_raises():
    parameters = pt.dmatrix()
    gradient = pt.grad(LikelihoodOp(build_likelihood(TABLE))(parameters)[0].sum(), parameters)
    with pytest.raises(pytensor.gradient.NullTypeGradError, match="Only first derivatives"):
        pt.grad(gradient.sum(), parameters)


def test_log_likelihood_tensor_custom_model_matches_oracle():
    model = hb.Model(hb.RL(), hb.PowerSoftmax(), prior_mean=0.4)
    with pm.Model() as pymc_model:
        epsilon = pm.Normal("epsilon", 0.3, 0.01)
        log_b = pm.Normal("log_b", shape=2)
        by_subject = model.log_likelihood_tensor(
            read_table(TABLE), epsilon=epsilon, b=pt.exp(log_b)
        )
        pm.Potential("choices", by_subject.sum())

    def compute_log_density(point):
        parameters = np.array([[0.4, 0.4], point[[0, 0]], np.exp(point[1:])])
        prior = stats.norm.logpdf(point, [0.3, 0, 0], [0.01, 1, 1])
        return prior.sum() + compute_oracle(TABLE, parameters).sum()

    point = np.array([0.3, 0.5, 1.0])
    function = pymc_model.compile_fn([pymc_model.logp(), pymc_model.dlogp()], mode="JAX")
    value, gradient = function({"epsilon": point[0], "log_b": point[1:]})
    assert_allclose(value, compute_log_density(point), rtol=1e-9)
    assert_allclose(
        gradient, oracles.compute_central_differences(compute_log_density, point), rtol=1e-5
    )


def test_log_likelihood_tensor_explicit_cells_are_used_and_validated():
    trials = read_table(TABLE)
    values = dict(zip(MODEL.agent.parameters, PARAMETERS[:, ::-1], strict=True))
    by_cell = MODEL.log_likelihood_tensor(trials, cells=[1, 1, 1, 0, 0, 0], **values)
    assert_allclose(by_cell.eval(mode="FAST_COMPILE"), compute_oracle(TABLE)[::-1], rtol=1e-12)
    for cells in ([0, 1], [0, 0, 0, 2, 2, 2], [1] * 6):
        with pytest.raises(ValueError, match="each of the 6 rows"):
            MODEL.log_likelihood_tensor(trials, cells=cells, **values)
    with pytest.raises(ValueError, match="also needs a value for epsilon, b"):
        MODEL.log_likelihood_tensor(trials, prior_mean=0.5)


def test_to_pymc_custom_priors_density_equals_prior_plus_likelihood():
    priors = {"epsilon": {"intercept": "StudentT(4, -1, 2)", "sd": "Exponential(3)"}}
    model = hb.Model(hb.RL(), hb.PowerSoftmax(), prior_mean=0.4, b="1", priors=priors)
    pymc_model = model.to_pymc(read_table(TABLE))

    def compute_log_density(point):
        intercept, log_sd, z, log_b = point[0], point[1], point[2:4], point[4]
        epsilon = special.expit(intercept + np.exp(log_sd) * z)
        return (
            stats.t.logpdf(intercept, 4, -1, 2)
            + (stats.expon.logpdf(np.exp(log_sd), scale=1 / 3) + log_sd)
            + stats.norm.logpdf(z).sum()
            + stats.norm.logpdf(log_b, 1.5, 1)
            + compute_oracle(TABLE, np.array([[0.4] * 2, epsilon, [np.exp(log_b)] * 2])).sum()
        )

    point = np.array([-0.4, -0.7, 1.2, -0.3, 0.9])
    point_by_name = {
        "epsilon_Intercept": point[:1],
        "epsilon_1|subject_sd_log__": point[1],
        "epsilon_1|subject_z": point[2:4],
        "b_Intercept": point[4:],
    }
    density = pymc_model.logp()
    value_variables = sorted(
        pymc_model.value_vars, key=lambda variable: list(point_by_name).index(variable.name)
    )
    function = pymc_model.compile_fn(
        [density, pm.pytensorf.gradient(density, value_variables)], mode="JAX"
    )
    value, gradient = function(point_by_name)
    assert_allclose(value, compute_log_density(point), rtol=1e-8)
    assert_allclose(
        gradient, oracles.compute_central_differences(compute_log_density, point), rtol=1e-6
    )
    assert count_likelihood_nodes(function.f) == 1


@parametrize_backend
def test_op_two_data_sets_in_one_graph_are_not_merged(mode):
    parameters = pt.dmatrix()
    outputs = [LikelihoodOp(build_likelihood(table))(parameters)[0] for table in SAME_SHAPE_TABLES]
    actual = pytensor.function([parameters], outputs, mode=mode)(PARAMETERS)
    assert_allclose(actual, [compute_oracle(table) for table in SAME_SHAPE_TABLES], rtol=1e-12)


@parametrize_backend
def test_op_two_data_sets_in_one_process_do_not_share_data(mode):
    parameters = pt.dmatrix()
    functions = [
        pytensor.function(
            [parameters], LikelihoodOp(build_likelihood(table))(parameters)[0], mode=mode
        )
        for table in SAME_SHAPE_TABLES
    ]
    actual = [function(PARAMETERS) for function in functions]
    assert_allclose(actual, [compute_oracle(table) for table in SAME_SHAPE_TABLES], rtol=1e-12)


SCRIPT = f"""
import sys
import numpy as np, pytensor, pytensor.tensor as pt
import hierbandit as hb
from hierbandit.agents.agent import Agent
from hierbandit.pymc_backend.op import LikelihoodOp
from hierbandit.likelihood import Likelihood

trials = hb.read_trials(sys.argv[1])
agent = Agent(hb.RL(), hb.PowerSoftmax())
likelihood = Likelihood.from_trials(agent, trials, np.repeat([0, 1], 3))
log_parameters = pt.dmatrix()
by_cell, _ = LikelihoodOp(likelihood)(pt.exp(log_parameters))
function = pytensor.function([log_parameters], by_cell)
print(*function(np.log({PARAMETERS.tolist()})))
"""


@pytest.mark.extended
def test_op_two_processes_with_one_compiledir_do_not_share_data(tmp_path):
    cache = tmp_path / "cache"
    file = tmp_path / "choices.csv"
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache.as_posix()}"}
    for table in SAME_SHAPE_TABLES:
        table.to_csv(file, index=False)
        output = subprocess.check_output(
            [sys.executable, "-c", SCRIPT, file],
            cwd=Path(hb.__file__).parents[1],
            env=environment,
            text=True,
        )
        assert_allclose(np.array(output.split(), dtype=float), compute_oracle(table), rtol=1e-12)
        assert any(cache.rglob("*.nbi")), "Numba cached nothing, so the test is vacuous."


def test_compile_once_same_shapes_reuses_program_but_not_data(monkeypatch):
    compiled = []
    compile_program = jax.stages.Lowered.compile

    def compile_and_record(lowered, *arguments, **options):
        compiled.append(lowered)
        return compile_program(lowered, *arguments, **options)

    first = compile_once(build_likelihood(SAME_SHAPE_TABLES[0]).value_and_gradient, PARAMETERS)
    monkeypatch.setattr(jax.stages.Lowered, "compile", compile_and_record)
    second = compile_once(build_likelihood(SAME_SHAPE_TABLES[1]).value_and_gradient, PARAMETERS)
    assert compiled == []
    for function, table in zip((first, second), SAME_SHAPE_TABLES, strict=True):
        value, gradient = function(PARAMETERS)
        assert_allclose(value, compute_oracle(table), rtol=1e-12)
        assert_allclose(gradient, compute_oracle_gradient(table), rtol=1e-6)
    compile_once(lambda array: array * 0.123 + 4.56, PARAMETERS)
    assert len(compiled) == 1


def test_to_pymc_logp_and_dlogp_share_one_op():
    trials = hb.read_trials(oracles.generate_trial_table(0, 2, [8]))
    pymc_model = hb.Model(hb.RL(), hb.Softmax()).to_pymc(trials)
    variables = ancestors([pymc_model.logp(), pymc_model.dlogp()])
    ops = {variable.owner.op for variable in variables if variable.owner}
    assert np.sum([isinstance(op, LikelihoodOp) for op in ops]) == 1
