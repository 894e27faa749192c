import os
import shutil
import subprocess
import sys
from pathlib import Path

import closefit as cf

KERNEL = """
from closefit.runtime.compiling import kernel

one = kernel()(lambda: 1)
one()
print(len(one.compiled.stats.cache_hits))
"""


def test_an_upgrade_compiles_the_kernels_again(tmp_path):
    shutil.copytree(Path(cf.__file__).parent, tmp_path / "closefit")
    (tmp_path / "job.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def was_cached():
        job = [sys.executable, tmp_path / "job.py"]
        return int(subprocess.check_output(job, env=environment))

    assert [was_cached(), was_cached()] == [0, 1]
    for changed in "closefit/runtime/compiling.py", "beside_the_kernel.py":
        with (tmp_path / changed).open("a") as file:
            file.write("\n")
        assert not was_cached()
