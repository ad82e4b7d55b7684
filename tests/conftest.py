"""Options stand here, where pytest looks before it knows which arguments are paths."""

import os


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        default=os.environ.get("ADJIT_TEST_DEVICE") or "cpu,cuda",
        help="devices to test, separated by commas: cpu, cuda (each GPU) or cuda:N",
    )
