import subprocess
import sys

from tests.helpers import ROOT

PROGRAM = """
import gc, sys
from agent.backend.lazy import import_tensorflow, tf
import_tensorflow()
print("tensorflow" in sys.modules, "keras" in sys.modules, gc.isenabled())
print(tf.keras.optimizers.Adam.__name__)
"""


def test_keras_is_loaded_only_when_it_is_used():
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=ROOT, capture_output=True, text=True, timeout=120
    )
    assert result.stdout.splitlines() == ["True False True", "Adam"], result.stderr
