"""Submit files, and what each has to give on any execute point.

In submit commands, scripts and expected values, @WEB@ is the address of a web server that holds WEB_FILES,
@PUT@ is an empty place on it, and @HERE@ is the folder that the job is submitted from.
"""

import errno
import random
from dataclasses import dataclass, field

BIG = random.Random(1).randbytes(5 * 262144 + 17)
WEB_FILES = {"one.txt": "first\n", "two.txt": "second\n", "empty": "", "big.bin": BIG}
SHOW_ARGUMENTS = 'for word; do echo "[$word]"; done'
SHOW_TREE = (
    "find . -mindepth 1 -name '.?*' -prune -o -path ./tmp -prune -o -name '_condor_*' -o -print | sort"
)
MAKE_TREE = "mkdir -p d/e d/hollow; echo 1 >d/one; echo 2 >d/e/two; echo 3 >top"
IN_PLACE = {"should_transfer_files": "NO"}

# A multi-file plugin of the job's own, for note://TEXT. note://fail fails.
NOTE_PLUGIN = r"""#!/bin/sh
tr ']' '\n' <"$2" | grep Url | while read -r request; do
  url=$(echo "$request" | sed 's/.*Url = "\([^"]*\)".*/\1/')
  file=$(echo "$request" | sed 's/.*LocalFileName = "\([^"]*\)".*/\1/')
  if [ "$url" = note://fail ]; then ok=false; else ok=true; echo "$url" >"$file"; fi
  echo "[ TransferUrl = \"$url\"; TransferFileName = \"$file\";"
  echo "  TransferSuccess = $ok; TransferError = \"no note\" ]"
done >"$4"
! grep -q '= false' "$4" || exit 3
"""


@dataclass
class Case:
    submit: dict
    end: tuple = ("exit", 0)  # or ("signal", N), or ("hold", code, subcode)
    # What is new or changed in the submit folder. A folder is "name/": None. `out` and `err` count only if
    # they are not empty.
    returned: dict = field(default_factory=dict)
    uploaded: dict = field(default_factory=dict)
    reason: str = ""  # a part of the hold reason


def case(script=None, *, out=None, end=("exit", 0), returned=None, uploaded=None, reason="", **submit):
    returned = (returned or {}) | ({"out": out} if out else {})
    return Case({"script": script, **submit}, end, returned, uploaded or {}, reason)


ARGUMENTS_AND_ENVIRONMENT = {
    "old arguments": case(
        SHOW_ARGUMENTS,
        arguments=r"""one   it's \"two\" $HOME;*""",
        out='[one]\n[it\'s]\n["two"]\n[$HOME;*]\n',
    ),
    "new arguments": case(
        SHOW_ARGUMENTS,
        arguments=r'''"'a  b' '' 'it''s' ""q"" back\slash `id` é"''',
        out='[a  b]\n[]\n[it\'s]\n["q"]\n[back\\slash]\n[`id`]\n[é]\n',
    ),
    "old environment": case('echo "$A|$B|$C"', environment="A=one two;B=x=y;C='q'", out="one two|x=y|'q'\n"),
    "new environment": case(
        'echo "$A|$B|${C-unset}|$D"',
        environment='''"A='one two' B=""q"" C= D=a;b"''',
        out='one two|"q"||a;b\n',
    ),
    "stack": case('[ "$(ulimit -s)" = "$(ulimit -Hs)" ] && echo all', out="all\n"),
    "stack size": case("ulimit -s", stack_size=4 << 20, out="4096\n"),
    "first to be killed": case("cat /proc/self/oom_score_adj", out="800\n"),
    "condor variables": case(
        """
        for path in "$_CONDOR_SCRATCH_DIR" "$_CONDOR_JOB_IWD"; do [ "$path" -ef . ] || echo "$path"; done
        [ "$_CONDOR_JOB_AD" -ef .job.ad ] && [ "$_CONDOR_MACHINE_AD" -ef .machine.ad ] && echo ads
        [ -w "$TMPDIR" ] && [ "$TMP" = "$TMPDIR" ] && [ "$TEMP" = "$TMPDIR" ] && echo temporary
        echo "$BATCH_SYSTEM ${_CONDOR_SLOT%_*} ${POOL_DIR-unset} ${CONDOR_CONFIG-unset}"
        [ "$0" = "$_CONDOR_SCRATCH_DIR/job.sh" ] && echo absolute""",
        environment='"BATCH_SYSTEM=mine _CONDOR_SCRATCH_DIR=/mine"',
        out="ads\ntemporary\nHTCondor slot1 unset unset\nabsolute\n",
    ),
    "thread counts": case('echo "$OMP_NUM_THREADS $MKL_NUM_THREADS"', request_cpus=2, out="2 2\n"),
    "own thread count": case('echo "$OMP_NUM_THREADS"', environment="OMP_NUM_THREADS=7", out="7\n"),
    "ad files": case(
        """grep -hE '^(Colour|Out|OriginalOut|OrigIwd|Cpus) =' .job.ad .machine.ad | sort
        grep -ciE '^(ClaimId|TransferKey|Capability) ' .job.ad .machine.ad; true""",
        description='My.Colour = "blue"',
        out='Colour = "blue"\nCpus = 1\nOrigIwd = "@HERE@"\nOriginalOut = "out"\nOut = "_condor_stdout"\n'
        ".job.ad:0\n.machine.ad:0\n",
    ),
    "runs as its owner": case("id -un", out="submitter\n"),
    "runs as nobody": case("id -un", description="My.RunAsOwner = false", out="nobody\n"),
}

STREAMS_AND_ENDS = {
    "three streams": case(
        "tr a-z A-Z; echo oops >&2",
        files={"data/in": "text\n"},
        input="data/in",
        out="TEXT\n",
        returned={"err": "oops\n"},
    ),
    "one file for both streams": case("echo 1; echo 2 >&2; echo 3", error="out", out="1\n2\n3\n"),
    "no streams": case("cat; echo lost; echo lost >&2", output=None, error=None),
    "streams in a folder": case(
        "echo 1; echo 2 >&2",
        files={"logs/": None},
        output="logs/o",
        error="@HERE@/logs/e",
        returned={"logs/o": "1\n", "logs/e": "2\n"},
    ),
    "exit code": case("echo 1 >kept; exit 42", end=("exit", 42), returned={"kept": "1\n"}),
    "signal": case("echo before; kill -USR1 $$; sleep 5", end=("signal", 10), out="before\n"),
    "program on the node": case(
        executable="/bin/echo", transfer_executable=False, arguments="hi", out="hi\n"
    ),
    "missing executable": case(
        executable="/no/such/program",
        transfer_executable=False,
        end=("hold", 6, errno.ENOENT),
        reason="/no/such/program",
    ),
    "bad interpreter": case(
        executable="bad", files={"bad": "#!/no/such/shell\n"}, end=("hold", 6, errno.ENOENT), reason="/bad"
    ),
    "not a program": case(
        executable="text", files={"text": "plain words\n"}, end=("hold", 6, errno.ENOEXEC), reason="/text"
    ),
}

INPUT = {
    "input files": case(
        "cat a 'b c'; wc -c <empty; cksum <big; ./tool",
        files={
            "a": "1\n",
            "sub/b c": "2\n",
            "empty": "",
            "big": b"x" * 786432,
            "tool": "#!/bin/sh\necho 3\n",
        },
        transfer_input_files="a, sub/b c, empty, @HERE@/big, tool",
        out="1\n2\n0\n3395791923 786432\n3\n",
    ),
    "input folders": case(
        SHOW_TREE,
        files={"d/one": "", "d/e/two": "", "d/hollow/": None, "flat/three": "", "flat/f/four": ""},
        transfer_input_files="d, flat/",
        out="./d\n./d/e\n./d/e/two\n./d/hollow\n./d/one\n./f\n./f/four\n./job.sh\n./three\n",
    ),
    "input with relative paths": case(
        SHOW_TREE,
        files={"a/b/one": "", "a/b/left": "", "c/d/two": ""},
        transfer_input_files="a/b/one, c/d",
        preserve_relative_paths=True,
        out="./a\n./a/b\n./a/b/one\n./c\n./c/d\n./c/d/two\n./job.sh\n",
    ),
    "missing input": case(
        "true", transfer_input_files="absent", end=("hold", 13, errno.ENOENT), reason="absent"
    ),
}

OUTPUT = {
    "new and changed files": case(
        "printf B 1<>changed; touch empty .hidden; echo n >new; cat same; mkdir d; touch d/lost"
        "; echo >>job.sh",
        files={"in/changed": "A", "in/same": "S"},
        transfer_input_files="in/changed, in/same",
        out="S",
        returned={"changed": "B", "empty": "", ".hidden": "", "new": "n\n"},
    ),
    "large output": case(
        "cp big copy; head -c 524288 big >whole",
        files={"big": BIG},
        transfer_input_files="big",
        returned={"copy": BIG, "whole": BIG[:524288]},
    ),
    "output keeps its mode": case("echo '#!x' >tool; chmod 750 tool", returned={"tool": "#!x\n"}),
    "listed output": case(MAKE_TREE, transfer_output_files="d/e/two", returned={"two": "2\n"}),
    "empty list of output": case("echo 1 | tee lost", transfer_output_files='""', out="1\n"),
    "output folder": case(
        MAKE_TREE,
        transfer_output_files="d",
        returned={"d/": None, "d/e/": None, "d/hollow/": None, "d/one": "1\n", "d/e/two": "2\n"},
    ),
    "contents of an output folder": case(
        MAKE_TREE,
        transfer_output_files="d/",
        returned={"e/": None, "hollow/": None, "one": "1\n", "e/two": "2\n"},
    ),
    "output with relative paths": case(
        MAKE_TREE,
        transfer_output_files="d/e/two, top",
        preserve_relative_paths=True,
        returned={"d/": None, "d/e/": None, "d/e/two": "2\n", "top": "3\n"},
    ),
    "remaps": case(
        "echo 1 >a; echo 2 >b; echo 3 >c",
        files={"results/": None},
        transfer_output_remaps='"a = results/first; b = @HERE@/second"',
        returned={"results/first": "1\n", "second": "2\n", "c": "3\n"},
    ),
    "remap to a missing folder": case(
        "echo 1 >a",
        transfer_output_remaps='"a = /absent/a"',
        end=("hold", 12, errno.ENOENT),
        reason="absent/a",
    ),
    "links in the sandbox": case(
        'mkdir d; echo 1 >d/real; ln -s d/real near; ln -s "$PWD/d/real" far; ln -s d folder',
        returned={"near": "1\n", "far": "1\n"},
    ),
    "missing output": case(
        "echo 1 | tee there",
        transfer_output_files="absent, there",
        end=("hold", 12, errno.ENOENT),
        reason="absent",
        out="1\n",
        returned={"there": "1\n"},
    ),
    "too much output": case(
        "head -c 3000000 /dev/zero >big",
        max_transfer_output_mb=1,
        output=None,
        error=None,
        end=("hold", 33, 0),
        returned={"big": bytes(1 << 20)},
    ),
    "on success": case(
        "echo 1 | tee result; exit 3",
        when_to_transfer_output="ON_SUCCESS",
        success_exit_code=3,
        transfer_output_files="result",
        end=("exit", 3),
        out="1\n",
        returned={"result": "1\n"},
    ),
    "on success, but it failed": case(
        "echo 1 | tee result trace; exit 1",
        when_to_transfer_output="ON_SUCCESS",
        success_exit_code=0,
        max_retries=0,
        transfer_output_files="result, absent",
        description='My.FailureFiles = "trace"',
        end=("exit", 1),
        out="1\n",
        returned={"trace": "1\n"},
    ),
}

URLS = {
    "input from the web": case(
        "cat one.txt two.txt; wc -c <empty; cp big.bin copy",
        transfer_input_files="@WEB@/one.txt, @WEB@/moved/two.txt?key=1, @WEB@/empty, @WEB@/big.bin",
        out="first\nsecond\n0\n",
        returned={"copy": BIG},
    ),
    "missing on the web": case(
        "true", transfer_input_files="@WEB@/absent", end=("hold", 13, 256), reason="404"
    ),
    "remap to the web": case(
        "echo 1 >a; echo 2 >b",
        transfer_output_remaps='"a = @PUT@/first"',
        returned={"b": "2\n"},
        uploaded={"first": "1\n"},
    ),
    "output destination": case(
        "echo 1 >a; echo 2 >b; echo 3; echo 4 >&2",
        output_destination="@PUT@",
        error="@PUT@/errors",
        out="3\n",
        uploaded={"a": "1\n", "b": "2\n", "errors": "4\n"},
    ),
    "refused upload": case(
        "echo 1 >a",
        transfer_output_remaps='"a = @WEB@/refused/a"',
        output=None,
        error=None,
        end=("hold", 12, 256),
        reason="403",
    ),
    "own plugin": case(
        "cat hello",
        files={"plugin": NOTE_PLUGIN},
        transfer_plugins="note = plugin",
        transfer_input_files="note://x/hello",
        out="note://x/hello\n",
    ),
    "own plugin fails": case(
        "true",
        files={"plugin": NOTE_PLUGIN},
        transfer_plugins="note = plugin",
        transfer_input_files="note://fail",
        end=("hold", 13, 3 * 256),
        reason="no note",
    ),
}

SHARED_FILE_SYSTEM = {
    "in place": case(
        'pwd; cat; mkdir d; echo 1 >d/made; cd "$_CONDOR_SCRATCH_DIR" && [ ! -e d ]',
        files={"in": "text\n"},
        input="in",
        out="@HERE@\ntext\n",
        returned={"d/": None, "d/made": "1\n"},
        **IN_PLACE,
    ),
    "in place if possible": case("pwd", should_transfer_files="IF_NEEDED", out="@HERE@\n"),
    "in place without its input": case(
        "true",
        input="absent",
        skip_filechecks=True,
        end=("hold", 8, errno.ENOENT),
        reason="absent",
        **IN_PLACE,
    ),
    "in place without a folder for its output": case(
        "true",
        output="absent/out",
        skip_filechecks=True,
        end=("hold", 7, errno.ENOENT),
        reason="absent/out",
        **IN_PLACE,
    ),
}

CASES = ARGUMENTS_AND_ENVIRONMENT | STREAMS_AND_ENDS | INPUT | OUTPUT | URLS | SHARED_FILE_SYSTEM

# For test_parity_containers.py, which fills in @SIF@, @FOLDER@ and @REGISTRY@.
IN_SIF = {"container_image": "@SIF@", "request_memory": 256}
SHOW_IMAGE = "cat /etc/image"
CONTAINER_CASES = {
    "a transferred file": case(
        f"{SHOW_IMAGE}; cat data >copy; exit 3",
        out="one\n", end=("exit", 3), files={"data": "x"}, transfer_input_files="data",
        returned={"copy": "x"}, transfer_output_files="copy", **IN_SIF,
    ),
    "a transferred folder": case(SHOW_IMAGE, out="folder\n", **IN_SIF | {"container_image": "@FOLDER@"}),
    "a registry": case(
        f"{SHOW_IMAGE}; echo $FROM_IMAGE",
        out="busy\nyes\n", **IN_SIF | {"container_image": "docker://@REGISTRY@/busy:1"},
    ),
    "arguments and variables": case(
        f'{SHOW_ARGUMENTS}; echo "$A"',
        out="[a]\n[b c]\nx y\n", arguments="\"a 'b c'\"", environment="\"A='x y'\"", **IN_SIF,
    ),
    "a target folder": case(
        "echo $PWD $_CONDOR_SCRATCH_DIR $_CONDOR_JOB_AD",
        out="/srv /srv /srv/.job.ad\n", container_target_dir="/srv", **IN_SIF,
    ),
    "the image's program": case(
        out="own\n", executable="/bin/echo", transfer_executable=False, arguments="own", **IN_SIF
    ),
    "the runscript": case(out="runscript a\n", arguments="a", **IN_SIF),
}  # fmt: skip
