"""`agent eval`: the ClassAd language against HTCondor's recorded answers, and the command itself."""

import json
import subprocess

import pytest

from tests.support import ROOT

DATA = ROOT / "tests/data/classad"
# Where the library gives no value at all, the agent gives `error`.
MEANING = {"E": "error", "U": "undefined", "T": "true", "F": "false", "EVAL_FAILED": "error"}


def rows(name):
    lines = (DATA / name).read_text().splitlines()
    return [line.split("\t") for line in lines if line and not line.startswith("#")]


def recorded_answers():
    answers = {}
    for template, *cells in rows("answers.tsv"):
        if template == "$ =":
            values = cells
        else:
            answers |= {template.replace("$", value): cell for value, cell in zip(values, cells, strict=True)}
    return answers


def evaluate(agent, expressions, *options, zone="UTC"):
    text = "".join(f"{expression}\n" for expression in expressions)
    lines = agent("eval", "--json", *options, input=text, env={"TZ": zone}).stdout.splitlines()
    return [json.loads(line).get("value", "PARSE_ERROR") for line in lines]


def mismatches(agent, expected, *options):
    pairs = zip(expected.items(), evaluate(agent, expected, *options), strict=True)
    return [(text, want, got) for (text, want), got in pairs if got != MEANING.get(want, want)]


def test_reference_expressions(agent):
    assert mismatches(agent, dict(rows("expressions.tsv"))) == []


def test_reference_policy(agent):
    ads = ["--my", DATA / "my.ad", "--target", DATA / "target.ad"]
    assert mismatches(agent, dict(rows("policy.tsv")), *ads) == []


def test_answers_of_htcondor_25(agent):
    answers = recorded_answers()
    differences = dict(rows("differences.tsv"))
    assert len(answers) > 30_000
    assert [
        text for text, ours in differences.items() if MEANING.get(answers[text], answers[text]) == ours
    ] == []
    ads = ["--my", DATA / "scopes_my.ad", "--target", DATA / "scopes_target.ad"]
    maps = [
        "-D",
        "STARTD_CLASSAD_USER_MAP_NAMES=groups",
        "-D",
        f"CLASSAD_USER_MAPFILE_groups={DATA}/users.map",
    ]
    assert mismatches(agent, answers | differences, *ads, *maps) == []


def test_times_follow_the_local_zone(agent):
    expected = {
        'formatTime(1719835200, "%H:%M %Z %z")': '"14:00 CEST +0200"',
        "absTime(1704110400)": 'absTime("2024-01-01T13:00:00+01:00")',
        'int(absTime("2024-07-01T14:00:00"))': "1719835200",
        'getHours(absTime("2024-07-01T12:00:00Z"))': "14",
        'formatTime(absTime("2024-07-01T12:00:00-05:00"), "%H %z")': r'"12 -0500"',
    }
    assert evaluate(agent, expected, zone="CET-1CEST,M3.5.0,M10.5.0/3") == list(expected.values())


def test_each_argument_is_an_expression(agent):
    assert agent("eval", "-1 - 1", "{1, 2}", "[a = 1]", '"x"').stdout == '-2\n{ 1,2 }\n[ a = 1 ]\n"x"\n'


def test_an_expression_that_does_not_parse_is_named_and_the_rest_are_answered(agent):
    result = agent("eval", input="1\n\n2 +\n3", status=1)
    assert result.stdout == "1\n3\n"
    assert "line 3: expected a value, found the end (column 4)" in result.stderr
    assert "'(1': expected ')'" in agent("eval", "(1", status=1).stderr


def test_json_answers_every_line_with_one_line(agent):
    lines = b'\xef\xbb\xbf1\r\n\n"a\\nb"\n\xff\x00\n"\xff"\n' + b"(" * 100_000 + b"\n2"
    output = agent("eval", "--json", input=lines, text=False).stdout.decode()
    values = [json.loads(line).get("value") for line in output.splitlines()]
    assert values == ["1", None, r'"a\nb"', None, r'"\377"', None, "2"]


def test_an_answer_comes_before_the_next_line_is_written(agent):
    with agent.start("eval", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        print("6 * 7", file=process.stdin, flush=True)
        assert process.stdout.readline() == "42\n"


@pytest.mark.parametrize("form", ["long", "json"])
def test_ads_from_htcondors_tools(agent, form):
    slot = DATA / f"slot-partitionable-busy.{form}"
    job = (DATA / f"job.{form}").read_text()
    expressions = ["ChildCpus[0] == RequestCpus", "TARGET.Requirements", "MY.Requirements"]
    assert agent("eval", "--my", slot, "--target", "-", *expressions, input=job).stdout == "true\n" * 3


def test_a_bad_ad_is_refused_with_file_and_line(agent, tmp_path):
    ad = tmp_path / "job.ad"
    ad.write_text('Cpus = 1\nOwner = "alice\n')
    assert f"{ad}: line 2: Owner: a quote is not closed" in agent("eval", "--my", ad, "1", status=1).stderr
    assert "absent.ad" in agent("eval", "--target", tmp_path / "absent.ad", "1", status=1).stderr
    assert "standard input" in agent("eval", "--my", "-", input="", status=2).stderr


def test_a_damaged_ad_gets_a_warning(agent):
    resaved = json.dumps(json.loads((DATA / "job.json").read_text()))
    assert "Requirements is read as a string" in agent("eval", "--my", "-", "1", input=resaved).stderr
    assert "no attributes" in agent("eval", "--my", "-", "1", input="").stderr
    assert agent("eval", "--my", DATA / "job.json", "1").stderr == ""


def test_the_configuration_is_read_only_when_named(agent, tmp_path):
    agent.config.write_text("error : broken\n")
    assert agent("eval", "--topology", "core:2 pu:2", "1").stdout == "1\n"
    assert "absent.conf" in agent("eval", "--config", tmp_path / "absent.conf", "1", status=1).stderr

    agent.config.write_text(
        "CLASSAD_ENABLE_USER_HOME = true\nSTARTD_CLASSAD_USER_MAP_NAMES = m\n"
        "CLASSAD_USER_MAPDATA_m @=end\n* alice physics\n@end\n"
    )
    result = agent("eval", "--config", agent.config, 'userMap("m", "alice")', 'isString(userHome("root"))')
    assert result.stdout == '"physics"\ntrue\n'
