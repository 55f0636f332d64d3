"""Under CI nothing passes by being skipped."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

SKIPS = {
    "in the test": "def test_it(): pytest.skip('needs a tool')",
    "by a mark": "@pytest.mark.skipif(True, reason='needs a tool')\ndef test_it(): pass",
    "in a fixture": "@pytest.fixture\ndef tool(): pytest.skip('needs a tool')\ndef test_it(tool): pass",
    "of the module": "pytest.skip('needs a tool', allow_module_level=True)",
}


def run_pytest(folder, test, ci):
    (folder / "conftest.py").write_text("from tests.conftest import *\n")
    (folder / "test_one.py").write_text(f"import pytest\n{test}\n")
    (folder / "test_other.py").write_text("def test_other(): pass\n")
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", folder],
        env={**os.environ, "CI": ci, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("test", SKIPS.values(), ids=SKIPS)
def test_a_skip_fails_under_ci(tmp_path, test):
    result = run_pytest(tmp_path, test, ci="true")
    assert result.returncode != 0
    assert "may not be skipped under CI: needs a tool" in result.stdout


def test_a_skip_passes_elsewhere(tmp_path):
    assert "1 passed, 1 skipped" in run_pytest(tmp_path, SKIPS["in the test"], ci="").stdout


def test_the_recordings_may_be_absent_under_ci(tmp_path):
    absent = "import pathlib, tests.conftest\ntests.conftest.RECORDINGS = pathlib.Path('absent')\n"
    result = run_pytest(tmp_path, absent + "def test_it(shared): pass", ci="true")
    assert "1 passed, 1 skipped" in result.stdout


def test_unit_tests_skip_only_through_the_helpers():
    skipping = {
        file.name
        for file in (ROOT / "tests/unit").rglob("*")
        if file.suffix in (".h", ".cpp") and re.search(r"\b(WARN|SKIP)\(", file.read_text())
    }
    assert skipping == {"skip.h", "support.cpp"}
