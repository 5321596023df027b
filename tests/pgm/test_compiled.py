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


def test_a_kernel_is_compiled_again_when_a_module_that_it_imports_changes(tmp_path):
    (tmp_path / "scaling.py").write_text(
        "from pellucid.factor import FACTOR\n"
        "from pellucid.pgm.compiled import kernel\n"
        "scale = kernel(lambda x: x * FACTOR)\n"
    )
    program = (
        "import pellucid; pellucid.__path__.append('.'); import scaling; print(scaling.scale(2))"
    )
    for factor in (3, 50):
        (tmp_path / "factor.py").write_text(f"FACTOR = {factor}")
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
        assert int(printed) == 2 * factor
