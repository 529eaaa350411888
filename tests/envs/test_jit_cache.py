import os
import subprocess
import sys

import pytest

SOURCES = {
    "__init__.py": "",
    "constants.py": "THRUST = 1\n",
    "rules.py": (
        "from cgc_envs.jit import inlined\n"
        "from toy import constants\n"
        "THRUST = constants.THRUST\n"
        "@inlined\n"
        "def push(speed):\n"
        "    return speed + THRUST\n"
    ),
    "kernels.py": (
        "from cgc_envs.jit import compiled\n"
        "from toy.rules import (\n    push,\n)\n"
        "@compiled\n"
        "def step(speed):\n"
        "    return push(speed)\n"
    ),
    "unrelated.py": "SIZE = 1\n",
}


@pytest.fixture
def toy(tmp_path):
    """A package whose kernel takes a function from a second file, and that a constant from a third."""
    (tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "toy" / name).write_text(source)
    return tmp_path / "toy"


def run(toy, before=""):
    """In a new process: the result of step(10), and whether it came from the cache."""
    code = f"from toy import unrelated\nfrom toy.kernels import step\n{before}\n"
    code += "print(step(10), len(step.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(toy.parent / "cache")}
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=toy.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    result, hits = map(int, done.stdout.split())
    return result, bool(hits)


def test_a_kernel_is_compiled_again_only_when_a_file_that_it_uses_changes(toy):
    assert run(toy) == (11, False)
    (toy / "unrelated.py").write_text("SIZE = 2\n")
    assert run(toy) == (11, True)
    (toy / "constants.py").write_text("THRUST = 2\n")
    assert run(toy) == (12, False)
    (toy / "rules.py").write_text(SOURCES["rules.py"].replace("+", "-"))
    assert run(toy) == (8, False)
    assert sorted(path.suffix for path in toy.parent.glob("cache/*/*")) == [".nbc", ".nbi"]


@pytest.mark.parametrize("limit", [10, 3000], ids=["no room", "room for the index only"])
def test_a_failed_write_neither_ends_the_run_nor_brings_old_code_back(toy, limit):
    assert run(toy) == (11, False)
    (toy / "constants.py").write_text("THRUST = 2\n")
    quota = f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    assert run(toy, quota) == (12, False)
    assert run(toy) == (12, False)


def test_a_cache_that_cannot_be_read_is_passed_over(toy):
    run(toy)
    (index,) = toy.parent.glob("cache/*/*.nbi")
    index.unlink()
    index.mkdir()  # unlike permissions, this also stops root
    assert run(toy) == (11, False)
