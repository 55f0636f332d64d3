"""The guard of GPUs on cgroup v2, with stand-in libraries and device nodes without a driver."""

from tests.system.gpu_rig import IDS, NODE_OF, OPENABLE, GpuRig
from tests.vm.test_daemon import SERVE


def test_a_job_that_reaches_for_its_neighbours_gpu_is_refused(guest):
    rig = GpuRig(guest.folder)
    rig.set("openable", OPENABLE.format("."))
    thief, without, as_root, neighbour, ending = guest.sh(f"""
        cp -r /exchange/gpus . && export LD_LIBRARY_PATH=$PWD/gpus
        mkdir dev; for minor in 0 1 2 255; do mknod -m 666 dev/nvidia$minor c 195 $minor; done
        {SERVE}
        as_user() {{ setpriv --reuid=65534 --regid=65534 --clear-groups agent run "$@"; }}
        waiting='touch up; until [ -e over ]; do sleep 0.5; done'
        as_user --gpus 1 -- sh -c "$waiting; . gpus/openable" >neighbour &
        neighbour=$!
        eventually test -e up
        cat >thief <<'END'
export CUDA_VISIBLE_DEVICES=0,1,2
below=$CGROUPS$(cut -d: -f3 /proc/self/cgroup)/below
mkdir $below && echo $$ >$below/cgroup.procs && . gpus/openable
END
        as_user --gpus 1 -- sh thief
        as_user -- sh thief
        agent run --gpus 2 -- sh gpus/openable
        touch over; wait $neighbour; cat neighbour; echo finished
        agent stop >&2
        eventually no_agent_cgroups
    """).splitlines()

    def nodes(*gpus):
        return " ".join(sorted(["nvidia255", *(NODE_OF[IDS[gpu]] for gpu in gpus)]))

    assert [neighbour, thief, without, as_root] == [nodes(1), nodes(2), nodes(), nodes(0, 2)]
    assert ending == "finished"
