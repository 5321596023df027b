import subprocess
import sys

ANSWER = """
import sys
from pellucid import demo, pgm

pgm.warm_up()
print(pgm.read_network(demo.FUEL_GAUGE).query({"Gauge": "empty"})["Tank"]["empty"])
print("numba.np.arraymath" in sys.modules)
"""


def test_cached_kernels_answer_alike_without_setting_up_the_compiler():
    def run():
        return subprocess.check_output([sys.executable, "-c", ANSWER], text=True).split()

    (first, _), (second, compiler_is_set_up) = run(), run()
    assert 0 < float(first) == float(second) < 1
    assert compiler_is_set_up == "False"
