import os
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
