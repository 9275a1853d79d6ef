import os
import socket
import subprocess
import sys
import textwrap


def output_of(program, **environment):
    """What a program prints in a new interpreter, in which `np` and `sm` are imported."""
    source = "import numpy as np, streammetrics as sm\n" + textwrap.dedent(program)
    done = subprocess.run(
        [sys.executable, "-c", source],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    assert "remark:" not in done.stderr, done.stderr  # From LLVM, past Python's streams.
    return done.stdout.strip()


def python(*arguments, check=True):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=240,
        env=os.environ
        | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert not (check and done.returncode), done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(*script):
    loopback = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    return python("-m", "torch.distributed.run", "--nproc-per-node=2", *loopback, *script).stdout
