import subprocess
import sys

from brownout.cli._output import print_table


def test_a_cell_stays_text(capsys):
    print_table(("name", "energy"), [("[red]a\x1b[2J\n", "1 µJ"), (":smile:", "100 µJ")], "[b]\a")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == r"[b]\x07"
    assert lines[4:6] == [r"[red]a\x1b[2J\n     1 µJ", ":smile:           100 µJ"]


def test_the_help_lists_the_commands_without_importing_their_libraries():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    code += "from brownout.cli import main; main(['--help'])"
    words = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"estimate", "run", "measure"} <= words
    assert not {"numpy", "onnx", "pydantic", "pytest"} & words


def test_the_version_is_shown(cli):
    assert cli("--version")[1].startswith("brownout 0.")
