import json
from pathlib import Path

import pytest

import hierbandit as hb
from hierbandit.serialization.model_file import decode_model, encode_model

FORMAT_1_PATH = Path(__file__).with_name("model_format_1.toml")
HEADER = 'format = 1\nlearner = "RL"\npolicy = "Softmax"\n'
EPSILON_PRIORS = {
    "intercept": "Normal(-1, 1)",
    "age": "Normal(0, 0.02)",
    "1|subject": "Exponential(2)",
}


def build_format_1_model(**changes):
    settings = {
        "citation": "A stored example.",
        "prior_mean": 0.5,
        "epsilon": "condition + age + (1 | subject)",
        "priors": {"epsilon": EPSILON_PRIORS, "beta": {"sd": "HalfNormal(0.5)"}},
    }
    return hb.Model(hb.RL(), hb.Softmax(), **(settings | changes))


@pytest.mark.parametrize(("name", "learner"), [("dbm", hb.DBM), ("FBM", hb.FBM), ("rl", hb.RL)])
def test_load_named_model_equals_default_model(name, learner):
    settings, citation = repr(hb.Model.load(name)).rsplit("\n", 1)
    assert settings == repr(hb.Model(learner(), hb.PowerSoftmax()))
    assert citation.startswith("Guo & Yu (2018)")


@pytest.mark.parametrize("path_type", [Path, str])
def test_load_format_1_file_returns_its_model(path_type):
    assert repr(hb.Model.load(path_type(FORMAT_1_PATH))) == repr(build_format_1_model())


def test_load_format_2_file_returns_its_model():
    expected = hb.Model(
        hb.RL(rates="error"),
        hb.Softmax(lapse=True),
        prior_mean=0,
        lapse="1",
        links={"epsilon_positive": "probit"},
        correlate="parameters",
        lkj=2,
    )
    assert repr(hb.Model.load(Path(__file__).with_name("model_format_2.toml"))) == repr(expected)


@pytest.mark.parametrize("covariates", ['["magnitude"]', '"magnitude"'])
def test_load_policy_covariates_returns_model_that_round_trips(tmp_path, covariates):
    file = tmp_path / "model.toml"
    policy = f'{{ name = "Softmax", covariates = {covariates} }}'
    file.write_text(HEADER.replace('"Softmax"', policy) + '[formulas]\nmagnitude_weight = "1"')
    expected = hb.Model(hb.RL(), hb.Softmax(covariates=["magnitude"]), magnitude_weight="1")
    loaded = hb.Model.load(file)
    assert repr(loaded) == repr(expected)
    content = json.loads(json.dumps(encode_model(loaded.arguments)))
    assert hb.Model(**decode_model(content)).arguments == expected.arguments


def test_load_byte_order_mark_is_ignored(tmp_path):
    file = tmp_path / "model.toml"
    file.write_text(FORMAT_1_PATH.read_text(), encoding="utf-8-sig")
    assert repr(hb.Model.load(file)) == repr(build_format_1_model())


def test_load_with_changes_replaces_only_named_settings():
    loaded = hb.Model.load(FORMAT_1_PATH, beta=3, priors={"epsilon": {"intercept": "Normal(2, 3)"}})
    expected = build_format_1_model(
        beta=3, priors={"epsilon": EPSILON_PRIORS | {"intercept": "Normal(2, 3)"}}
    )
    assert repr(loaded) == repr(expected)


def test_load_unknown_name_raises_with_named_models():
    with pytest.raises(ValueError, match=r"neither a named model \(dbm, .*fbm.*\) nor a file"):
        hb.Model.load("dmb")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = ", "Invalid value"),
        (HEADER.replace("format = 1", ""), "format = 2"),
        (HEADER.replace("1", "3"), "upgrade hierbandit"),
        (HEADER.replace("RL", "os.system"), "'learner' must be one of DBM, FBM, HGF, Kalman, RL"),
        (HEADER.replace('policy = "Softmax"', ""), "'policy' must be one of"),
        (HEADER.replace('"Softmax"', '{ name = "Softmax", covariates = [1] }'), "must list names"),
        (HEADER + "beta = 3", "'beta' is not one of the keys"),
        (HEADER + "priors = 3", "'priors' must be of the type"),
        (HEADER + "[formulas]\ngamma = 0.5", "no parameter 'gamma'"),
        (HEADER + "[formulas]\npolicy = 0.5", "no parameter 'policy'"),
        (HEADER + "[formulas]\npriors = 'beta'", "no parameter 'priors'"),
        (HEADER + "[formulas]\nepsilon = 2", "epsilon must be a number from 0 to 1"),
        (HEADER + "[priors]\nbeta = 'Normal(0, 1)'", "as a dict"),
        (HEADER + "[priors.beta]\nsd = 1", "Cannot read the prior"),
    ],
)
def test_load_invalid_file_raises_with_path_and_reason(tmp_path, text, message):
    file = tmp_path / "mine.toml"
    file.write_text(text)
    with pytest.raises(ValueError, match=f"mine.toml: .*{message}"):
        hb.Model.load(file)


@pytest.mark.parametrize(
    "template",
    [
        '[formulas]\nbeta = "{}"',
        '[formulas]\nbeta = "log({})"',
        '[priors.beta]\nsd = "{}"',
        '[priors.beta]\nsd = "HalfNormal({})"',
    ],
)
def test_load_code_in_formula_or_prior_raises_without_running_it(tmp_path, template):
    marker = tmp_path / "marker"
    file = tmp_path / "model.toml"
    file.write_text(HEADER + template.format(f"open('{marker.as_posix()}', 'w')"))
    with pytest.raises(ValueError, match=r"calls open|calls log|Cannot read the prior"):
        hb.Model.load(file)
    assert not marker.exists()


def test_unpooled_column_name_containing_subject_keeps_formula():
    model = hb.Model.load("rl", epsilon="subjective_value", b="age + (1 | subject)").unpooled()
    assert (model.arguments["epsilon"], model.arguments["b"]) == ("subjective_value", "unpooled")
