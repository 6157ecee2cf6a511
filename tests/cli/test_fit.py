import json
from dataclasses import replace

import pytest

from brownout.energy import Predictor, RecordStore
from brownout.energy.records import write_records
from tests.support.records import imagined_records


@pytest.fixture
def folder(tmp_path):
    RecordStore(tmp_path / "records").add(imagined_records())
    return tmp_path / "records"


def test_json_gives_both_models_and_the_predictor_is_written(cli, folder, tmp_path):
    status, output, _ = cli("fit", folder, "-o", tmp_path / "fit.json", "--json")
    result = json.loads(output)
    assert (status, result["source"]) == (0, "virtual")
    assert result["loops"]["wape"] < 0.01 < result["paper"]["wape"]
    assert result["loops"]["mape"] < 0.01 < result["paper"]["mape"]
    assert result["loops"]["coverage"] >= 0.99
    assert Predictor.load(tmp_path / "fit.json").bench == "imagined"


def test_the_table_says_that_it_is_emulated(cli, folder):
    output = cli("fit", folder)[1]
    assert "emulated on imagined" in output
    assert "All FRAM" in output


def test_a_table_is_fitted_by_the_chosen_column(cli, tmp_path):
    rows = (f"dense,{n},{n % 7 + 1},{n * (n % 7 + 1) * 3 + 90},1" for n in range(1, 30))
    (tmp_path / "mine.csv").write_text("\n".join(["op,in_c,out_c,Cost,cycles", *rows]))
    result = json.loads(cli("fit", tmp_path / "mine.csv", "--target", "Cost", "--json")[1])
    assert result["source"] == "table"
    assert result["loops"]["mape"] < 0.001


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--target", "cycles", "are for tables"),
        ("--report", "report.docx", "must end in"),
        ("-o", "records/records.jsonl", "a name for records"),
    ],
)
def test_refusals_leave_the_records_alone(cli, folder, monkeypatch, option, value, cause):
    monkeypatch.chdir(folder.parent)
    status, _, errors = cli("fit", folder, option, value)
    assert status == 2
    assert cause in errors
    assert RecordStore(folder).read() == imagined_records()


def test_the_gate_checks_a_users_own_records(cli, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("gate", folder)[0] == 0
    (tmp_path / "pyproject.toml").write_text("[tool.brownout.gate]\nforward.mape = 0.00001")
    status, output, errors = cli("gate", folder, "--json")
    assert (status, json.loads(output)["passed"]) == (1, False)
    assert "forward MAPE" in errors


def test_records_of_two_benches_are_fitted_only_as_the_user_says(cli, tmp_path):
    records = imagined_records()
    others = [replace(record, bench="second") for record in records]
    real = [replace(record, bench="real", source="hardware") for record in records]
    write_records(tmp_path / "records.jsonl", records + others + real)

    def fit(*names):
        return cli("fit", tmp_path, "--json", *(f"--bench={name}" for name in names))

    one, both = (json.loads(fit(*names)[1]) for names in (["second"], ["second", "imagined"]))
    assert (one["origin"], both["origin"]) == ("second", "imagined+second")
    assert both["loops"]["count"] == 2 * one["loops"]["count"]
    for names, cause in ((), "--bench NAME"), (["third"], "second"), (["real", "second"], "never"):
        status, _, error = fit(*names)
        assert status == 2
        assert cause in error
