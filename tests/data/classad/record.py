"""Writes answers.tsv: what HTCondor's library says to questions.txt.

Usage: record.py PREFIX, where PREFIX holds HTCondor's include/classad and lib/libclassad.so.

A row is an expression with a `$` in it, and then an answer for each value in the latest row `$ =`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SHORT = {"error": "E", "undefined": "U", "true": "T", "false": "F"}


def build_oracle(prefix, folder):
    program = Path(folder) / "oracle"
    utils = next(prefix.glob("lib/libcondor_utils_*.so"))
    libraries = [f"-L{prefix}/lib", "-lclassad", utils, f"-Wl,-rpath,{prefix}/lib"]
    compiler = ["c++", "-std=c++20", "-w", f"-I{prefix}/include"]
    subprocess.run([*compiler, HERE / "oracle.cpp", *libraries, "-o", program], check=True)
    return program


def ask(oracle, expressions):
    """Some expressions crash or hang the library, so it runs apart and is started again after each."""
    ads = [(HERE / name).read_text() for name in ("scopes_my.ad", "scopes_target.ad")]
    command = ["timeout", "10", oracle, *ads]
    env = {
        "TZ": "UTC",
        "CONDOR_CONFIG": "ONLY_ENV",
        "_CONDOR_TOOL_CLASSAD_USER_MAP_NAMES": "groups",
        "_CONDOR_CLASSAD_USER_MAPFILE_groups": str(HERE / "users.map"),
    }
    answers = []
    while batch := expressions[len(answers) : len(answers) + 2000]:
        text = "".join(f"{expression}\n" for expression in batch)
        run = subprocess.run(command, input=text, env=env, capture_output=True, text=True)
        answers += run.stdout.splitlines() + (["CRASH"] if run.returncode else [])
    return answers


def rows():
    """Each template with its `@` filled in, and the values for its `$`."""
    values = {}
    for line in (HERE / "questions.txt").read_text().splitlines():
        if line.startswith(("$ = ", "@ = ")):
            values[line[0]] = line[4:].split("\t")
        elif line and not line.startswith("#"):
            for value in values["@"] if "@" in line else [""]:
                yield line.replace("@", value), values["$"]


def record(oracle):
    expressions = [template.replace("$", value) for template, values in rows() for value in values]
    answers = (SHORT.get(answer, answer) for answer in ask(oracle, expressions))
    latest = None
    with (HERE / "answers.tsv").open("w") as out:
        for template, values in rows():
            if values != latest:
                print("$ =", *(latest := values), sep="\t", file=out)
            print(template, *(next(answers) for _ in values), sep="\t", file=out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(build_oracle(Path(sys.argv[1]), folder))
