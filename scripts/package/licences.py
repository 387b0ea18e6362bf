"""Prints the licences of the other projects' code that the executable for a target holds, its shim included."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

LICENCE_FILE = r"(?i)(licen[cs]e|unlicense|copyright|notice)([-_][-\w.]+|\.md|\.txt)?"


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_crates(target: str) -> list[dict[str, Any]]:
    tree = output(
        *("cargo", "tree", "--locked", "--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none"),
        *("--package", "clreplay", "--package", "clreplay-shim"),
    )
    linked = set(re.findall(r"(?m)^(\S+) v(\S+)", tree))
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target))
    return [crate for crate in metadata["packages"] if crate["source"] and (crate["name"], crate["version"]) in linked]


def standard_text(crate: dict[str, Any]) -> str:
    """For a crate that names its licence, but comes without the text."""
    choices = re.split(" OR |/", crate["license"])
    if "Apache-2.0" in choices:
        return Path("LICENSE-APACHE").read_text(encoding="utf-8").strip()
    if "MIT" in choices:
        owners = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
        terms = Path("LICENSE-MIT").read_text(encoding="utf-8")
        return f"Copyright (c) {owners}\n\n{terms[terms.index('Permission is'):].strip()}"
    sys.exit(f"{crate['name']} is under {crate['license']}, but comes without its text")


def crate_licences(crate: dict[str, Any]) -> list[str]:
    """The files in its subfolders count too: they cover the C and C++ that it bundles."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    files = [file for file in files if file.is_file() and re.fullmatch(LICENCE_FILE, file.name)]
    return [file.read_text(encoding="utf-8-sig").strip() for file in files] or [standard_text(crate)]


def text_of_page(page: Path) -> str:
    parts = []

    class Parser(HTMLParser):
        def handle_data(self, data: str) -> None:
            parts.append(data)

    Parser().feed(page.read_text(encoding="utf-8"))
    return re.sub(r"\n\s*\n", "\n\n", "".join(parts)).strip()


def licences(target: str) -> Iterator[tuple[str, str]]:
    for crate in linked_crates(target):
        for text in crate_licences(crate):
            yield f"{crate['name']} {crate['version']} ({crate['license']})", text
    rust = Path(output("rustc", "--print", "sysroot").strip())
    yield "Rust's standard library", text_of_page(rust / "share/doc/rust/COPYRIGHT-library.html")
    if "windows" in target:
        # GCC's own runtime asks for no notice.
        yield "MinGW-w64's runtime", Path("/usr/share/doc/mingw-w64-common/copyright").read_text(encoding="utf-8")


if __name__ == "__main__":
    holders = defaultdict(list)
    for holder, text in licences(sys.argv[1]):
        holders[text].append(holder)
    sections = ["\n".join(["=" * 80, *dict.fromkeys(names), "=" * 80, "", text]) for text, names in holders.items()]
    sys.stdout.buffer.write("\n\n".join(["clreplay holds code from these projects.", *sections, ""]).encode())
