"""Optimisers, and the root of an equation. `adjit.optim.linear` has the linear solvers."""

from adjit.optim import linear
from adjit.optim._descent import SGD, Adam
from adjit.optim._root import root

__all__ = ["SGD", "Adam", "linear", "root"]
