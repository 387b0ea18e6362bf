"""Captures each test of Khronos' conformance suite, and runs its traces on the driver that recorded them.

Usage: conformance.py FOLDER, where FOLDER holds the suite's `test_*` executables at any depth. It prints a line for
each test, then the totals, and exits with 1 unless every trace is `same` and capture makes no test fail.
"""

import argparse
import collections
import dataclasses
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PLAIN = ["api", "atomics", "basic", "buffers", "events", "printf", "svm", "subgroups", "workgroups"]
IMAGES = ["cl_copy_images", "cl_fill_images", "cl_get_info", "cl_read_write_images", "image_streams",
          "kernel_image_methods", "samplerless_reads"]
# With every format, the tests of images take hours.
FORMAT = ["CL_RGBA", "CL_UNORM_INT8"]
PITCHED_FORMAT = ["CL_R", "CL_FLOAT", "use_pitches"]
WITH_PITCHES = ["cl_copy_images", "cl_fill_images", "cl_read_write_images", "image_streams", "samplerless_reads"]
CONTENTS = ["full", "host"]
TIMED_OUT = "timeout"


@dataclasses.dataclass
class Test:
    executable: Path
    arguments: list[str]

    def __str__(self) -> str:
        return " ".join([self.executable.name, *self.arguments])

    def command(self) -> list[str]:
        return [str(self.executable), *self.arguments]


def find_tests(folder: Path) -> Iterator[Test]:
    for suite in PLAIN + IMAGES:
        for executable in sorted(path for path in folder.resolve().rglob(f"test_{suite}") if path.is_file()):
            for name in subprocess.check_output([executable, "--list"], text=True).split():
                yield Test(executable, [name, *(FORMAT if suite in IMAGES else [])])
                if suite in WITH_PITCHES and name[0].isdigit():
                    yield Test(executable, [name, *PITCHED_FORMAT])


def run(command: list[str], log: Path, timeout: float) -> int | None:
    """Gives the exit status as a shell would, or None if time ran out. Standard error goes to a file beside the log."""
    with log.open("wb") as output, log.with_suffix(".err").open("wb") as errors:
        process = subprocess.Popen(command, cwd=log.parent, stdout=output, stderr=errors, start_new_session=True)
        try:
            status = process.wait(timeout)
            return status if status >= 0 else 128 - status
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return None


def verdict(command: list[str], log: Path, timeout: float) -> str:
    if run(command, log, timeout) is None:
        return TIMED_OUT
    return str(json.loads(log.read_bytes() or "{}").get("verdict", "no verdict"))


def check(test: Test, folder: Path, options: argparse.Namespace) -> dict[str, str]:
    """The verdict of each command on each kind of trace."""
    results = {}
    for contents in CONTENTS:
        trace = folder / f"{contents}.cltrace"
        capture = [options.clreplay, "capture", "--contents", contents, "-o", str(trace), "--", *test.command()]
        status = run(capture, folder / f"capture-{contents}.log", options.timeout)
        # A test may fail, crash or hang on this driver anyway.
        is_changed = status != 0 and status != run(test.command(), folder / "bare.log", options.timeout)
        for command in options.command or ["replay"]:
            name = f"{command}-{contents}"
            if status is None or is_changed:
                results[name] = "changed by capture" if is_changed else "timeout without capture too"
            else:
                words = [options.clreplay, command, str(trace), "--json", *options.flag]
                results[name] = verdict(words, folder / f"{name}.log", options.timeout)
    return results


def check_and_print(test: Test, options: argparse.Namespace) -> dict[str, str]:
    started = time.monotonic()
    with tempfile.TemporaryDirectory(dir=options.keep) as folder:
        results = check(test, Path(folder).resolve(), options)
        others = [f"{name}: {result}" for name, result in results.items() if result != "same"]
        if others and options.keep:
            Path(folder).rename(tempfile.mkdtemp(dir=options.keep, prefix=str(test).replace(" ", "-") + "."))
    print(f"{test}\t{time.monotonic() - started:.0f} s\t{', '.join(others) or 'same'}", flush=True)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clreplay", default="clreplay", help="the executable, by its full path or on the PATH")
    parser.add_argument("--command", action="append", choices=["replay", "bisect"], help="replay by default")
    parser.add_argument("--flag", action="append", default=[], help="for each command, as in --flag=--no-sandbox")
    parser.add_argument("--only", default="", help="a regular expression that a test's command line must hold")
    parser.add_argument("--keep", type=Path, help="a folder for the traces and logs of the tests that are not `same`")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for each command")
    options = parser.parse_args()
    tests = [test for test in find_tests(options.folder) if re.search(options.only, str(test))]
    if not tests:
        parser.error(f"no tests in {options.folder}")
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda test: check_and_print(test, options), tests))
    for name in results[0]:
        counts = collections.Counter(result[name] for result in results)
        print(f"{name}, of {len(tests)}:", ", ".join(f"{count} {result}" for result, count in counts.most_common()))
    return int(any(result != "same" for each in results for result in each.values()))


if __name__ == "__main__":
    sys.exit(main())
