"""Checks that an executable, and the shim inside it, need only what Windows has, or what Linux with glibc 2.28 has."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# The starts of a 64-bit ELF file, and of a PE file with the usual DOS header.
ELF, PE = b"\x7fELF\x02\x01\x01", b"MZ\x90\x00\x03\x00\x00\x00\x04\x00"

# As the policy manylinux_2_28 has them.
NEWEST_VERSIONS = {"GLIBC": (2, 28), "GCC": (7, 0, 0)}
LINUX_LIBRARIES = r"lib(c|dl|gcc_s|m|pthread|rt|util)\.so\.\d|ld-linux-[-\w]+\.so\.\d"
WINDOWS_LIBRARIES = (
    r"(?i)(advapi32|api-ms-win-core-[-\w]+|bcrypt|bcryptprimitives|cfgmgr32|combase|gdi32|kernel32|msvcrt|ntdll|ole32"
    r"|oleaut32|psapi|setupapi|shell32|user32|userenv|version|ws2_32)\.dll"
)


def output_on(image: bytes, *command: str) -> str:
    """Gives nothing if the command cannot read the image."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(image)
        return subprocess.run(["env", "LC_ALL=C", *command, file.name], capture_output=True, encoding="latin-1").stdout


def is_old_enough(version: str) -> bool:
    match = re.fullmatch(r"([A-Z]+)_([\d.]+)", version)
    return match is not None and tuple(map(int, match[2].split("."))) <= NEWEST_VERSIONS.get(match[1], ())


def elf_imports(image: bytes) -> Iterator[tuple[str, bool]]:
    """Each thing that the image needs, and whether it may."""
    text = output_on(image, "readelf", "--wide", "--dynamic", "--dyn-syms", "--version-info")
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", text):
        yield library, re.fullmatch(LINUX_LIBRARIES, library) is not None
    for version in re.findall(r"Name: (\S+) +Flags: .* Version:", text):
        yield version, is_old_enough(version)
    for folder in re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", text):
        yield f"the folder {folder}", False
    # The linker lets a library name a function that its glibc lacks. Such a name has no version.
    for symbol in re.findall(r"(?m)GLOBAL +DEFAULT +UND (\w+)$", text):
        yield symbol, False


def pe_imports(image: bytes) -> Iterator[tuple[str, bool]]:
    for library in re.findall(r"DLL Name: (\S+)", output_on(image, "x86_64-w64-mingw32-objdump", "-p")):
        yield library, re.fullmatch(WINDOWS_LIBRARIES, library) is not None


def problems(executable: bytes) -> Iterator[str]:
    magic, imports_of = (ELF, elf_imports) if executable.startswith(ELF) else (PE, pe_imports)
    # The shim is stored as it is. The same bytes may also be a constant, which then has no imports.
    starts = [match.start() for match in re.finditer(re.escape(magic), executable)]
    images = {start: imports for start in starts if (imports := list(imports_of(executable[start:])))}
    if 0 not in images:
        yield "its imports cannot be read"
    if not images.keys() - {0}:
        yield "it holds no shim"
    for start, imports in images.items():
        yield from (f"{'its shim' if start else 'it'} needs {name}" for name, allowed in imports if not allowed)


if __name__ == "__main__":
    found = [f"{sys.argv[1]}: {problem}" for problem in problems(Path(sys.argv[1]).read_bytes())]
    sys.exit("\n".join(found) or 0)
