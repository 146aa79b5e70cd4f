"""A private Slurm cluster of two nodes, which nothing outside it can reach.

Slurm's daemons listen on every address, or else on that of the host's name. So they get a network
namespace with only a loopback interface, and commands join it through `Cluster.prefix`. Each node
also has its own host name and processes.
"""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.tool import until

NODES = ("n1", "n2")
_CONFIG = """\
ClusterName=kerndrift
SlurmctldHost=control(127.0.0.1)
SlurmctldPort=16817
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
NodeName=n1 NodeHostname=n1 NodeAddr=127.0.0.1 Port=16818 CPUs=1
NodeName=n2 NodeHostname=n2 NodeAddr=127.0.0.1 Port=16819 CPUs=1
PartitionName=lab Nodes=n1,n2 Default=YES State=UP
PartitionName=brief Nodes=n1,n2 MaxTime=1 State=UP
"""
# The shell stays as PID 1, to reap. With `unshared` hidden, that folder is not on the node.
_HOST = 'hostname "$1" && mount -t tmpfs none "$2" && shift 2 && { "$@" & wait; }'


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.unshared = folder / "unshared"
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        self.prefix = []

    def __call__(self, *command, check=True):
        done = subprocess.run(
            [*self.prefix, *command], env=os.environ | self.env, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def jobs(self, states="PENDING,RUNNING,SUSPENDED,COMPLETING"):
        """Return the id and the node of each."""
        listing = self("squeue", "--noheader", "--array", f"--states={states}", "--format=%i|%N")
        return [tuple(line.split("|")) for line in listing.split()]

    def _start(self, name, *command):
        with (self.folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                [*self.prefix, "setpriv", "--pdeathsig=KILL", *map(str, command)],
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def _host(self, name, *command):
        own = ("--uts", "--pid", "--mount-proc", "--kill-child")
        self._start(name, "unshare", *own, "sh", "-c", _HOST, "sh", name, self.unshared, *command)

    def _isolate(self):
        root = os.getuid() == 0
        user = [] if root else ["--map-root-user"]
        holder = self._start("network", "unshare", *user, "--net", "sleep", "infinity")
        until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n", 10)
        user = [] if root else ["--user", "--preserve-credentials"]
        self.prefix = ["nsenter", f"--target={holder.pid}", *user, "--net"]
        ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
        self(ip, "link", "set", "lo", "up")
        # With no address but 127.0.0.1, getaddrinfo may take IPv4 for unconfigured.
        self(ip, "address", "add", "127.0.0.2/8", "dev", "lo")

    def start(self):
        folder = self.folder
        for name in ("state", "unshared", *NODES):
            (folder / name).mkdir()
        user = pwd.getpwuid(0).pw_name
        (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, user=user))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        self._isolate()
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        places = [f"--{flag}={folder}/munge.{ending}" for flag, ending in files.items()]
        self._start("munged", "/usr/sbin/munged", "--foreground", *places)
        until((folder / "munge.socket").exists, 20)
        self._host("control", "/usr/sbin/slurmctld", "-D")
        for node in NODES:
            self._host(node, "/usr/sbin/slurmd", "-D", "-N", node)
        states = ("sinfo", "--noheader", "--Node", "--partition=lab", "--format=%T")
        until(lambda: self(*states, check=False).split() == ["idle"] * len(NODES), 40)


@contextmanager
def running():
    for program in ("sbatch", "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/sbin/munged"):
        assert shutil.which(program), f"{program} is missing. Run ./run.sh setup slurm-test."
    # Not pytest's folder: a socket's path must be short, and munged wants it open to all.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name, ExitStack() as stack:
        folder = Path(name)
        folder.chmod(0o755)
        cluster = Cluster(folder, stack)
        try:
            cluster.start()
        except AssertionError as error:
            logs = (f"{log.name}:\n{log.read_text()[-1500:]}" for log in folder.glob("*.log"))
            raise AssertionError("\n".join(logs)) from error
        yield cluster
