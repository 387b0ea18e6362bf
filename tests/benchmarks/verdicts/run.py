"""Measures how many planted miscompiles `bisect` finds, and how many correct kernels it blames.

The kernels with faults are recorded on the first driver, and bisected on each driver twice: under the fault layer, and
without it. A fault counts as found only if its kernel passes without it, since to blame a kernel either way tells
nothing. The correct kernels are recorded on each driver, and bisected on each other one.
"""

import argparse
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# Leaves no __pycache__ in the source tree.
sys.dont_write_bytecode = True

import corpus  # noqa: E402
from case import Case  # noqa: E402

FOLDER = Path(__file__).resolve().parent
LAYERS = FOLDER.parents[1] / "layers"
APP = [sys.executable, "-B", str(FOLDER / "launch.py")]


def execute(command: list[str], environment: dict[str, str], statuses: tuple[int, ...] = (0,)) -> str:
    """Returns what the command prints. Any other exit status than those given ends the benchmark."""
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode not in statuses:
        sys.exit(f"`{' '.join(command[:6])}` ended with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


class Driver:
    """An OpenCL driver, given as NAME=VENDORS."""

    def __init__(self, argument: str) -> None:
        self.name, _, location = argument.partition("=")
        vendors = Path(location).absolute()
        if not location or not vendors.exists():
            raise argparse.ArgumentTypeError(f"`{argument}` is not NAME=VENDORS, with a folder or an .icd file")
        self.environment = {
            "OCL_ICD_VENDORS": str(vendors),
            "RUSTICL_ENABLE": os.environ.get("RUSTICL_ENABLE", "llvmpipe"),
        }
        self.app_environment = self.environment | {"PYOPENCL_NO_CACHE": "1"} | self.preload(vendors)
        self.has_double = "cl_khr_fp64" in execute([*APP, "--extensions"], self.app_environment).split()

    @staticmethod
    def preload(vendors: Path) -> dict[str, str]:
        """A driver from conda needs the libstdc++ of its prefix, but Python would load the system's older one first."""
        for icd in sorted(vendors.glob("*.icd")) if vendors.is_dir() else [vendors]:
            for prefix in Path(icd.read_text().strip()).parents:
                library = prefix / "lib/libstdc++.so.6"
                if (prefix / "conda-meta").is_dir() and library.exists():
                    return {"LD_PRELOAD": str(library)}
        return {}


@dataclass
class Row:
    """The outcome for one pair of drivers. `wrong` names the kernels with a wrong verdict, under what went wrong."""

    kind: str
    recorded: Driver
    replayed: Driver
    count: int
    total: int
    seconds: float
    wrong: dict[str, set[str]]


@dataclass
class Benchmark:
    """Runs one executable, with its traces in `folder`."""

    clreplay: str
    folder: Path
    flags: list[str]

    def trace(self, cases: list[Case], driver: Driver) -> Path:
        """Captures the cases, unless the folder holds a trace of just these sources and inputs."""
        digest = hashlib.sha256()
        for case in cases:
            digest.update(pickle.dumps(case))
        kind = "faults" if cases[0].replace else "correct"
        path = self.folder / f"{kind}-{driver.name}-{digest.hexdigest()[:10]}.cltrace"
        if not path.exists():
            partial = path.with_suffix(".partial")
            partial.unlink(missing_ok=True)
            names = [case.name for case in cases]
            execute([self.clreplay, "capture", "-o", str(partial), "--", *APP, *names], driver.app_environment)
            partial.rename(path)
        return path

    def bisect(self, trace: Path, driver: Driver, layer: dict[str, str], launches: int) -> set[str]:
        """The kernels that differ. A trace that was not judged to its end gives no rate, and ends the benchmark."""
        command = [self.clreplay, "bisect", str(trace), "--all", "--json", *self.flags]
        output = execute(command, driver.environment | layer, (0, 1))
        trace.with_suffix(f".{driver.name}{'.planted' if layer else ''}.json").write_text(output)
        report = json.loads(output)
        findings = report.get("findings", [])
        for finding in findings:
            if finding["verdict"] != "differs" or not finding.get("kernel"):
                sys.exit(f"{trace.name} on {driver.name} has a finding that is no kernel's difference: {finding}")
        if report["judged"] < launches:
            sys.exit(f"{trace.name} on {driver.name}: only {report['judged']} of {launches} launches were judged")
        return {finding["kernel"] for finding in findings}

    def differing(self, cases: list[Case], recorded: Driver, replayed: Driver,
                  layer: dict[str, str]) -> tuple[set[str], float]:
        """The kernels that differ between two drivers, and the seconds that `bisect` took."""
        kernels: set[str] = set()
        seconds = 0.0
        # The kernels with doubles have a trace of their own, so that the others can run on any device.
        for needs_double in (False, True):
            if part := [case for case in cases if case.needs_double == needs_double]:
                trace = self.trace(part, recorded)
                start = time.monotonic()
                kernels |= self.bisect(trace, replayed, layer, len(part))
                seconds += time.monotonic() - start
        return kernels, seconds

    def faults(self, cases: list[Case], recorded: Driver, replayed: Driver, library: Path) -> Row:
        """Counts the faults that are found."""
        layer = {"OPENCL_LAYERS": str(library), "CLFAULT": corpus.fault_script(cases)}
        reported, seconds = self.differing(cases, recorded, replayed, layer)
        blamed, _ = self.differing(cases, recorded, replayed, {})
        wrong = {"missed": {case.name for case in cases} - reported, "blamed without the fault": blamed}
        return Row("faults found", recorded, replayed, len(reported - blamed), len(cases), seconds, wrong)

    def correct(self, cases: list[Case], recorded: Driver, replayed: Driver) -> Row:
        """Counts the correct kernels that are blamed."""
        blamed, seconds = self.differing(cases, recorded, replayed, {})
        return Row("correct blamed", recorded, replayed, len(blamed), len(cases), seconds, {"blamed": blamed})


def build_fault_layer(folder: Path) -> Path:
    """Compiles the layer that plants the faults."""
    library = folder / "libfault.so"
    sources = [LAYERS / "layer.c", *sorted(LAYERS.glob("fault/*.c"))]
    execute(["cc", "-shared", "-fPIC", "-fvisibility=hidden", "-o", str(library), *map(str, sources)], {})
    return library


def supported(cases: list[Case], *drivers: Driver) -> list[Case]:
    """The cases that all of the drivers can run."""
    return [case for case in cases if not case.needs_double or all(driver.has_double for driver in drivers)]


def print_row(row: Row) -> Row:
    """Prints a line of the table as soon as it is known, and passes it on."""
    print(f"{row.kind:16}{row.recorded.name:12}{row.replayed.name:12}{row.count:3} of {row.total:<3}"
          f"{row.count / row.total:6.0%}{row.seconds:9.1f}", flush=True)
    return row


def print_summary(rows: list[Row]) -> None:
    """Prints the kernels with a wrong verdict, then both rates over all pairs of drivers."""
    print()
    for row in rows:
        for what, names in row.wrong.items():
            if names:
                print(f"{row.recorded.name} to {row.replayed.name}, {what}: {' '.join(sorted(names))}\n")
    for kind in dict.fromkeys(row.kind for row in rows):
        count = sum(row.count for row in rows if row.kind == kind)
        total = sum(row.total for row in rows if row.kind == kind)
        print(f"{kind}: {count} of {total} ({count / total:.1%})")


def measure(benchmark: Benchmark, faults: list[Case], correct: list[Case], drivers: list[Driver]) -> None:
    """Runs every pair of drivers, and prints the results."""
    rows = []
    print(f"{'':16}{'recorded':12}{'bisected':12}{'kernels':10}{'rate':>6}{'seconds':>9}", flush=True)
    if faults:
        library = build_fault_layer(benchmark.folder)
        for replayed in drivers:
            if cases := supported(faults, drivers[0], replayed):
                rows.append(print_row(benchmark.faults(cases, drivers[0], replayed, library)))
    for recorded in drivers:
        for replayed in drivers:
            # With one driver alone, the order of its atomics is all that can differ.
            if (replayed is not recorded or len(drivers) == 1) and (cases := supported(correct, recorded, replayed)):
                rows.append(print_row(benchmark.correct(cases, recorded, replayed)))
    print_summary(rows)


def main() -> None:
    """Does what the command line asks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drivers", metavar="NAME=VENDORS", type=Driver, nargs="+",
                        help="a name for a driver, and its folder or .icd file for OCL_ICD_VENDORS")
    parser.add_argument("--clreplay", metavar="PATH", default="clreplay", help="the executable to measure")
    parser.add_argument("--only", choices=["faults", "correct"], help="run one half of the corpus")
    parser.add_argument("--cases", metavar="NAME,...", help="run only these kernels")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep traces and reports here, and reuse the traces")
    parser.add_argument("--exact", action="store_true",
                        help="check the corpus, by allowing no difference: no fault may be missed, and a correct "
                             "kernel that is never blamed tests nothing on these drivers")
    parser.add_argument("--no-sandbox", action="store_true", help="pass this on to bisect")
    options = parser.parse_args()

    cases = corpus.load()
    if options.cases:
        names = set(options.cases.split(","))
        if unknown := names - {case.name for case in cases}:
            parser.error(f"no such case: {', '.join(sorted(unknown))}")
        cases = [case for case in cases if case.name in names]
    faults = [case for case in cases if case.replace and options.only != "correct"]
    correct = [case for case in cases if not case.replace and options.only != "faults"]
    flags = ["--exact"] * options.exact + ["--no-sandbox"] * options.no_sandbox
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        measure(Benchmark(options.clreplay, folder, flags), faults, correct, options.drivers)


if __name__ == "__main__":
    main()
