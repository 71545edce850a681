import os
import subprocess
import sys

import pytest

import belated
from belated.core.jit import compiled
from belated.learners.auto.prepare import prepare_steps
from belated.learners.auto.scheduler import _EXPERTS

HANDED_OVER = {*_EXPERTS, prepare_steps}
ELSEWHERE = """
import os, sys
from numba.core import event
from belated.core.jit import second_compiler
from belated.learners.bases.mlp import InitialWeights
from belated.learners.bases.network import _draw_middle
second_compiler.has_second_core = lambda: True
second_compiler.compile_elsewhere({_draw_middle: (InitialWeights,)})
if sys.argv[1] == "killed":
    second_compiler._workers[_draw_middle].kill()
with event.install_recorder("numba:compile") as compilations:
    _draw_middle(InitialWeights())
print(bool(compilations.buffer))
"""


@pytest.mark.parametrize(("fate", "compiled_here"), [("left", b"False"), ("killed", b"True")])
def test_a_second_process_hands_over_its_code_or_is_done_without(fate, compiled_here, tmp_path):
    (tmp_path / "file").touch()
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    output = subprocess.check_output([sys.executable, "-c", ELSEWHERE, fate], env=environment)
    assert output.strip() == compiled_here


def test_a_first_run_does_its_own_share_before_it_waits_for_the_rest(monkeypatch):
    asked, original = [], compiled.Kernel.compile

    def noting(kernel, types):
        if sys._getframe(1).f_code is compiled.bind.__code__:
            asked.append(kernel)
        return original(kernel, types)

    monkeypatch.setattr(compiled.Kernel, "compile", noting)
    belated.Model().observe(0, {"x": 1})
    is_elsewhere = [kernel in HANDED_OVER for kernel in dict.fromkeys(asked)]
    assert is_elsewhere == sorted(is_elsewhere)
    assert sum(is_elsewhere) == len(HANDED_OVER)
