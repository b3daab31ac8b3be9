"""Calling kernels without importing numba, which takes most of a second and 100 MB in every process.

Another process compiles a module's `__all__` once, to an object file that llvmlite alone can load.
Such a kernel takes named tuples of flat arrays, and returns an integer. See `jit` for its other rules.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

COMPILING = "compiling code for this processor. It takes some seconds, and the result is kept."
# numba's convention: where to put the result, where to put an exception, and the argument.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class UnavailableError(Exception):
    """There is no compiled code to be had here."""


class Kernels:
    def __init__(self, code: bytes) -> None:
        import llvmlite.binding as llvm

        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def call(self, name: str, *arguments: tuple[Any, ...]) -> int:
        spans: list[int] = []
        for group in arguments:
            for array, dtype in zip(group, dtypes(type(group)), strict=True):
                if array.dtype != dtype or array.ndim != 1 or not array.flags.c_contiguous:
                    raise TypeError(f"{name} takes flat arrays of the types that {type(group)} declares")
                spans += (array.ctypes.data, len(array))
        result, exception = ctypes.c_int64(), ctypes.c_void_p()
        entry = _ENTRY(self._engine.get_function_address(f"kernel_{name}"))
        if entry(ctypes.byref(result), ctypes.byref(exception), (ctypes.c_int64 * len(spans))(*spans)):
            raise IndexError(f"the kernel {name} left its arrays")  # all that one can raise
        return result.value


def load(module: str, say: Callable[[str], None]) -> Kernels:
    found = importlib.util.find_spec(module)
    assert found and found.origin
    if not importlib.util.find_spec("numba"):
        raise UnavailableError("numba is not installed")
    if not (folder := cache_folder(Path(found.origin).parent)):
        raise UnavailableError(
            "compiled code cannot be kept. Set NUMBA_CACHE_DIR to a folder that can be written"
        )
    import llvmlite.binding as llvm

    made_for = (llvm.get_process_triple(), llvm.llvm_version_info, *_processor())
    path = folder / f"{module}-{hashlib.sha256(repr(made_for).encode()).hexdigest()[:16]}"
    try:
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # so that one process compiles, and the others wait for it
            file.seek(0)
            digest, code = file.read(32), file.read()
            if hashlib.sha256(code).digest() != digest:
                say(COMPILING)
                code = _compile(module)
                file.truncate(0)
                file.write(hashlib.sha256(code).digest() + code)
    except OSError as error:
        raise UnavailableError(f"compiled code cannot be kept in {folder}: {error.strerror}") from error
    return Kernels(code)


def _compile(module: str) -> bytes:
    command = [sys.executable, "-Pm", f"{__package__}.jit", module]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnavailableError(f"numba ended with code {done.returncode}: {cause}")
    return done.stdout


@functools.cache
def dtypes(group: type) -> list[np.dtype[Any]]:
    return [np.dtype(get_args(get_args(hint)[-1])[0]) for hint in get_type_hints(group).values()]


def machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


def _processor() -> tuple[str, str]:
    import llvmlite.binding as llvm

    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        return llvm.get_host_cpu_name(), ""


@functools.cache
def cache_folder(package: Path) -> Path | None:
    """Where to keep what is made from a folder of modules, or None if no place can be written.

    Its name covers all the modules and the bounds checks. numba alone notices only a change to a
    kernel's own file, and would load stale copies of the helpers and constants that it imports.
    """
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for module in [Path(__file__), Path(__file__).with_name("jit.py"), *sorted(package.glob("*.py"))]:
        digest.update(module.read_bytes())
    places = [
        package / "__pycache__",
        Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "corpus-ops", "compiled"),
    ]
    for place in [Path(given)] if (given := os.environ.get("NUMBA_CACHE_DIR")) else places:
        with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: a user with no home
            folder = place.expanduser() / f"{package.name}-{digest.hexdigest()[:16]}"
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None
