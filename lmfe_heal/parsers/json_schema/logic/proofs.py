"""Whether a constraint has a value, where constraints may refer to themselves."""

from __future__ import annotations

from typing import Protocol

from lmfe_heal.parsers.metering import running


class Provable(Protocol):
    satisfiable: bool | None

    def first_kind(self) -> int:
        """A kind of which it has a value, or zero."""


class _Proof:
    """One question of satisfiability, with all the questions that it raises.

    A value is finite, so a constraint that is met again while it is being proved counts as unsatisfiable
    there. If it then proves satisfiable after all, what was concluded meanwhile is thrown away.
    """

    def __init__(self) -> None:
        self.unproved: set[Provable] = set()
        self.relied_on: set[Provable] = set()
        self.misled = False


def prove(constraint: Provable) -> bool:
    proof: _Proof | None = running.job.proof
    if proof is None:
        return _start_proof(constraint)
    if constraint in proof.unproved:
        proof.relied_on.add(constraint)
        return False
    proof.unproved.add(constraint)
    if not constraint.first_kind():
        return False
    constraint.satisfiable = True
    proof.unproved.remove(constraint)
    if constraint in proof.relied_on:
        proof.misled = True
    return True


def _start_proof(constraint: Provable) -> bool:
    job = running.job
    while constraint.satisfiable is None:
        proof = _Proof()
        try:
            job.proof = proof
            prove(constraint)
        finally:
            job.proof = None
        if not proof.misled:
            for failed in proof.unproved:
                failed.satisfiable = False
    return constraint.satisfiable
