"""Iterative linear solvers. Each solve is one operation, with the derivative of its solution."""

from adjit.optim._native import SolveResult
from adjit.optim._operators import FSAI, LinearOperator, aslinearoperator, preconditioner
from adjit.optim._prepared import KrylovSolve
from adjit.optim._repeated import MultiRHSOperator
from adjit.optim._solvers import CG, CR, GMRES, BiCGSTAB, LinearSolverState, bicgstab, cg, cr, gmres

__all__ = [
    "CG",
    "CR",
    "FSAI",
    "GMRES",
    "BiCGSTAB",
    "KrylovSolve",
    "LinearOperator",
    "LinearSolverState",
    "MultiRHSOperator",
    "SolveResult",
    "aslinearoperator",
    "bicgstab",
    "cg",
    "cr",
    "gmres",
    "preconditioner",
]
