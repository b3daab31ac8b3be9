"""A real Slurm of one node, on loopback, with no accounting database. Its files all lie in one folder."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.airflow import free_port
from tests.support.corpus import until

# The node claims more than the machine has, so that several jobs run at once. Arrays are tiny, to be split.
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=2000
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MaxArraySize=2
MinJobAge=3600
KillWait=5
ReturnToService=2
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=6 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES MaxTime=60 State=UP
PartitionName=gpu Nodes=ALL State=UP
"""
# It stands before one of Slurm's commands on the PATH, and first runs the oldest fault that a test has left for it.
_WRAPPER = """\
#!/bin/sh
real={real}
case "$*" in *--test-only) exec "$real" "$@";; esac
for fault in {folder}/{name}.fault.*; do
    if mv "$fault" {folder}/taken.$$ 2>/dev/null; then . {folder}/taken.$$; break; fi
done
exec "$real" "$@"
"""
# What Slurm says on clusters with accounting, or with a sick munge.
POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
QUEUE_IS_FULL = f'printf "sbatch: error: %s\\n" QOSMaxSubmitJobPerUserLimit "{POLICY}" >&2; exit 1'
NO_CREDENTIAL = "echo 'slurm_load_jobs error: Protocol authentication error' >&2; exit 1"
ANSWER_IS_LOST = """"$real" "$@" >/dev/null; echo 'Socket timed out on send/recv operation' >&2; exit 1"""
SHOWS_NOTHING = "exit 0"


class Slurm:
    """`env` is for the programs under test. `call` goes to Slurm directly, and meets no fault."""

    def __init__(self, configuration):
        self._wrappers = configuration.parent / "bin"
        self._wrappers.mkdir()
        for name in ("sbatch", "squeue"):
            text = _WRAPPER.format(real=shutil.which(name), folder=self._wrappers, name=name)
            (self._wrappers / name).write_text(text)
            (self._wrappers / name).chmod(0o755)
        self._direct = {**os.environ, "SLURM_CONF": str(configuration)}
        self.env = {"SLURM_CONF": str(configuration), "PATH": f"{self._wrappers}:{os.environ['PATH']}"}

    def call(self, *words, check=True):
        return subprocess.run(words, env=self._direct, capture_output=True, text=True, check=check).stdout

    def spoil(self, command, *faults):
        """Have the next calls of the command each meet one of these faults, which are lines for the shell."""
        for number, fault in enumerate(faults):
            draft = self._wrappers / "draft"
            draft.write_text(fault)
            draft.rename(self._wrappers / f"{command}.fault.{number}")

    def mend(self):
        for fault in self._wrappers.glob("*.fault.*"):
            fault.unlink(missing_ok=True)

    def jobs(self, recipe, states="all"):
        """The recipe's jobs in the order of their submission. `title` is a job's phase or stage."""
        lines = self.call("squeue", "-h", "-r", "-t", states, "-S", "i", "-o", "%i|%j|%T|%P|%C|%l|%k")
        keys = ("id", "name", "state", "partition", "cpus", "time", "comment")
        jobs = [dict(zip(keys, line.split("|", 6), strict=True)) for line in lines.splitlines()]
        own = [job for job in jobs if job["name"].startswith(f"{recipe}:")]
        return [{**job, "title": job["name"].partition(":")[2].partition(".")[0]} for job in own]

    def alive(self, recipe):
        return self.jobs(recipe, "pending,running,completing")


@contextmanager
def running_slurm():
    assert shutil.which("slurmctld") and os.geteuid() == 0, (
        "these tests need root, and Debian's packages slurmctld, slurmd, slurm-client and munge"
    )
    # A socket's path must be short, and munged wants every folder above its socket open to all.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for own in ("state", "spool"):
            (folder / own).mkdir()
        host = socket.gethostname().partition(".")[0]
        text = _CONFIGURATION.format(
            host=host, folder=folder, controller_port=free_port(), node_port=free_port()
        )
        (folder / "slurm.conf").write_text(text)
        slurm = Slurm(folder / "slurm.conf")
        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key"], check=True)
        daemons = []

        def start(*words):
            with (folder / f"{words[0]}.log").open("w") as log:
                daemons.append(
                    subprocess.Popen(words, env={**os.environ, **slurm.env}, stdout=log, stderr=log)
                )

        def is_ready():
            for daemon in daemons:
                assert daemon.poll() is None, (folder / f"{daemon.args[0]}.log").read_text()
            return slurm.call("sinfo", "-h", "-p", "main", "-o", "%T", check=False).strip() == "idle"

        try:
            files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
            start("munged", "--foreground", f"--socket={folder}/munge.sock", *files)
            until((folder / "munge.sock").exists, "munged", 30)
            start("slurmctld", "-D")
            start("slurmd", "-D")
            until(is_ready, "the node", 60, 0.3)
            try:
                yield slurm
            finally:
                slurm.call("scancel", "--user=root")
                until(lambda: not slurm.call("squeue", "-h"), "the last jobs to end", 60)
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)
