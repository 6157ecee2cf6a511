from xml.etree import ElementTree

import pytest

ENERGY = """
    def test_steady(bench):
        bench.measure_elf(blinker(9000), duration_s=0.005)

    def test_changing(bench):
        bench.measure_elf(blinker(int(os.environ["TURNS"])), duration_s=0.005)
"""


def cases(file):
    return {case.get("name"): case for case in ElementTree.parse(file).iter("testcase")}


def test_a_rise_past_the_limit_fails_that_test(suite, pytester, monkeypatch):
    run = suite(ENERGY)
    monkeypatch.setenv("TURNS", "10000")
    run("--hil-bench=virtual", "--hil-save").assert_outcomes(passed=2)

    monkeypatch.setenv("TURNS", "12000")
    result = run("--hil-bench=virtual", "--hil-compare-fail=5%", "--junitxml=out.xml", "-n1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*energy rose by ??.?%*5.0% is allowed*"])
    result.stdout.fnmatch_lines(["*test_changing*virtual*+??.?%", "*test_steady*0.0%"])
    case = cases(pytester.path / "out.xml")["test_changing"]
    noted = {each.get("name"): each.get("value") for each in case.iter("property")}
    assert case.find("failure") is not None
    assert (noted["source"], len(noted["hil_image"])) == ("virtual", 16)
    assert 1e-6 < float(noted["energy_j"]) < 1e-4

    renamed = suite(ENERGY.replace("test_", "test_new_"))
    result = renamed("--hil-bench=virtual", "--hil-compare-fail=5%")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["error: nothing that was measured is in the baseline*"])


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_bench_faults_stand_apart_from_failures_and_three_end_the_run(suite, pytester, workers):
    run = suite(
        """
        def test_wrong(bench):
            assert False

        @pytest.mark.xfail
        @pytest.mark.parametrize("n", range(9))
        def test_unplugged(bench, n):
            raise BenchError("the cable is out.")
        """
    )
    result = run("--hil-bench=virtual", "--junitxml=out.xml", workers)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.assert_outcomes(failed=1, errors=3)
    result.stdout.fnmatch_lines(["*bench faults: nothing is known*", "*3 bench faults in a row*"])
    found = cases(pytester.path / "out.xml")
    assert [each.tag for each in found["test_wrong"]] == ["failure"]
    assert [each.tag for each in found["test_unplugged[0]"]] == ["error"]
