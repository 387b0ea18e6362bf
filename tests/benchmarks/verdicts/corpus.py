"""Gathers the cases from the files of each topic."""

import importlib
from pathlib import Path

from case import CASES, MACRO, Case


def load() -> list[Case]:
    """Every case, checked so that one script for the fault layer can plant all the faults."""
    folder = Path(__file__).parent
    for path in sorted([*folder.glob("faults_*.py"), *folder.glob("correct_*.py")]):
        importlib.import_module(path.stem)
    for case in CASES:
        if sum(other.name == case.name for other in CASES) > 1:
            raise ValueError(f"two cases are named {case.name}")
        if case.replace and case.replace != MACRO:
            holders = [other.name for other in CASES if other.replace and case.replace[0] in other.source]
            if holders != [case.name]:
                raise ValueError(f"the text that {case.name} replaces is in {holders}, and must be in it alone")
    return CASES


def fault_script(cases: list[Case]) -> str:
    """The value of CLFAULT that miscompiles these cases."""
    replacements = sorted({case.replace for case in cases if case.replace})
    return ";".join(f"miscompile from='{good}' to='{bad}'" for good, bad in replacements)
