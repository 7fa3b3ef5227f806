"""Runs a test that is marked `cgroup` or `gds` under understudy.

pytest is started again for that test alone, on the simulator, and its fixtures run there too.
"""

from __future__ import annotations

import pytest

from . import _inside, _outside

MARKERS = [
    "cgroup(explore=False, **options): run this test on a simulated cgroup hierarchy of its own",
    "gds(explore=False, **options): run this test on a simulated GPU, and fail if it misuses it",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("understudy").addoption(
        _inside.OPTION,
        nargs=2,
        metavar=("FILE", "NODEID"),
        help="run only this test, in a process that is on the simulator already",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    chosen = config.getoption(_inside.OPTION)
    if chosen:
        _inside.take_over(config, *chosen)
    else:
        config.pluginmanager.register(_outside)


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
