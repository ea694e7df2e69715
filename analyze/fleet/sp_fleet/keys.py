"""Keys made from content, which every executor arrives at without asking another.

A function's key leaves out what changes from build to build: its address, its line, the build's
directory and the version in its module's name. Stored tables depend on these rules, so a change to
them needs a new store.FORMAT.
"""

import hashlib
import json
import re
from dataclasses import dataclass

# The files that many directories of one program have.
COMMON_FILES = {"__init__.py", "__main__.py", "mod.rs", "index.js"}


def key_of_bytes(content: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little", signed=True)


def key_of(*parts: str | int | None) -> int:
    return key_of_bytes(json.dumps(parts).encode())


def module_without_version(module: str) -> str:
    """app-1.4.2 is app, and libz.so.1.2.13 is libz.so.1."""
    module = re.sub(r"(\.so\.\d+)[.\d]+$", r"\1", module)
    return re.sub(r"(?<=.)[-_]v?\d+(\.\d+)+", "", module)


def file_without_directory(file: str) -> str:
    parts = file.split("/")
    return "/".join(parts[-2:]) if parts[-1] in COMMON_FILES else parts[-1]


def name_without_place(name: str) -> str:
    """JIT runtimes write a path and a line into a name. Only an anonymous function keeps its line."""
    parts = re.fullmatch(r"(.*? )(\S+?)((?::\d+){1,2})", name)
    if not parts:
        return name
    own_name, file, line = parts.groups()
    return own_name + file_without_directory(file) + (line if own_name.endswith(": ") else "")


@dataclass(frozen=True)
class Function:
    function: str
    signature: str | None
    module: str | None
    file: str | None
    build_id: str | None  # only of nameless code, whose address means nothing in another build

    def key(self) -> int:
        return key_of(self.function, self.signature, self.module, self.file, self.build_id)
