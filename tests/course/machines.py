"""A Jupyter kernel on each kind of machine that students bring."""

import os
from contextlib import contextmanager
from pathlib import Path

from jupyter_client.manager import start_new_kernel

HERE = Path(__file__).parent
#: For each kind, a first cell that makes the machine and shows that it is what it claims to be.
MACHINES = {
    "this_machine": "import xfbench",
    "no_fp64": f"""
import os, sys
sys.path.insert(0, {str(HERE / "laptop")!r})
os.environ.pop("XFBENCH_DEVICE", None)
from xfbench.runtime import find_device
assert find_device().kind == "gpu" and not find_device().fp64, find_device()
""",
    "no_opencl": """
import os
from xfbench.backends.opencl import loader
from xfbench.runtime import find_device
loader.bundled_driver = lambda: None
os.environ["OCL_ICD_VENDORS"] = os.getcwd()
for name in ("XFBENCH_DEVICE", "OCL_ICD_FILENAMES"):
    os.environ.pop(name, None)
assert find_device().backend == "c", find_device()
""",
}


@contextmanager
def kernel_on(machine, folder):
    """Yields a function that runs a cell, and gives the content of each message that it causes."""
    own = {"PYTHONPATH": str(HERE.parents[1]), "IPYTHONDIR": str(folder / "ipython")}
    manager, client = start_new_kernel(cwd=folder, env=os.environ | own, startup_timeout=120)

    def run(code):
        messages = []
        client.execute_interactive(code, allow_stdin=False, output_hook=messages.append)
        contents = [message["content"] for message in messages]
        for content in contents:
            assert "ename" not in content, "\n".join([code, *content["traceback"]])
        return contents

    try:
        run("%colors nocolor")
        run(MACHINES[machine])
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
