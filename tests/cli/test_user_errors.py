import errno
import subprocess
import sys
import traceback

import gymnasium as gym
import pytest

from cgc_envs import InputError


class Failing(gym.Wrapper):
    def __init__(self, error):
        super().__init__(gym.make("cgc/TaxiAirports-v0").unwrapped)
        self.error = error

    def step(self, action):
        raise self.error


@pytest.fixture
def collect_until(cgc, tmp_path, monkeypatch):
    """Runs `cgc collect` on an environment whose step raises the error."""

    def run(error):
        spec = gym.envs.registration.EnvSpec("Failing-v0", lambda: Failing(error), max_episode_steps=5)
        monkeypatch.setitem(gym.registry, "Failing-v0", spec)
        return cgc("collect", "Failing-v0", "--episodes", 1, "--out", tmp_path / "data.npz")

    return run


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(errno.ENOENT, "No such file or directory", "calibration"),
        ConnectionResetError(errno.ECONNRESET, "the simulator has gone"),
        BrokenPipeError(errno.EPIPE, "the simulator has gone"),
        EOFError("the simulator has gone"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_in_the_users_step_keeps_its_words_and_its_traceback(collect_until, error):
    words = str(error)
    with pytest.raises(type(error)) as raised:
        collect_until(error)
    assert str(raised.value) == words
    assert traceback.extract_tb(raised.tb)[-1].name == "step"
    assert raised.value.__context__ is None


def test_a_refusal_from_the_users_step_is_one_line(collect_until):
    status, _, err = collect_until(InputError("no such action"))
    assert status == 2
    assert err.endswith("Error: no such action\n")


def test_a_failure_to_write_our_own_file_is_one_line_that_names_it(tmp_path):
    code = (
        "import resource, sys\n"
        "from cgc_sb3.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "sys.exit(main(['machine', 'convert', 'F(a & F(b & F c)) & G !d', '--out', 'task.rm']))"
    )
    done = subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr == f"Error: [Errno {errno.EFBIG}] File too large: 'task.rm'\n"
