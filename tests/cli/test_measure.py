from brownout import read_records


def test_the_packaged_campaign_runs_anywhere_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conftest.py").write_text("raise SystemExit('the project is no part of this')")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--no-such-option")
    command = ("measure", "--bench", "virtual", "-k", "fram_energy and read")
    assert cli(*command)[0] == 0
    first = read_records("records")
    assert {(record.kernel, record.source) for record in first} == {("fram_read", "virtual")}
    assert cli(*command)[0] == 0
    assert read_records("records") == first
    assert sorted(path.name for path in tmp_path.iterdir()) == ["conftest.py", "records"]


def test_a_bench_that_is_not_there_is_one_refusal(cli, tmp_path):
    status, _, err = cli("measure", "--bench", tmp_path / "bench.toml")
    assert (status, err.count("\n")) == (2, 1)
