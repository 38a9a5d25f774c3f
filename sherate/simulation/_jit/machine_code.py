"""Compile a recorded routine for this CPU, keep it on disk, and call it free of the GIL."""

import ctypes
import hashlib
import os
import reprlib
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding
from platformdirs import user_cache_path

from sherate._util.arrays import Array
from sherate._util.atomic import replacing
from sherate.simulation._jit.routine import Routine
from sherate.simulation._jit.simd import Kind

_DIGEST_BYTES = hashlib.sha256().digest_size
_CACHE_LINE = 64  # bytes
_MARGIN = 64  # elements; no routine loads more at once
_compiler = threading.Lock()


class Compiled:
    """Machine code for `routine`. The cache's key is the whole recording, so stale code cannot be picked up."""

    def __init__(self, routine: Routine) -> None:
        self.parameters = {name: (place, kind) for place, (name, kind) in enumerate(routine.parameters.items())}
        source = routine.finish()
        with _compiler:
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            # Numba's own settings for building on one CPU what must run on another.
            cpu = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
            named = "" if "NUMBA_CPU_NAME" in os.environ else binding.get_host_cpu_features().flatten()
            features = os.environ.get("NUMBA_CPU_FEATURES", named)
            target = binding.Target.from_triple(binding.get_process_triple())
            machine = target.create_target_machine(cpu, features, opt=3, codemodel="jitdefault", jit=True)
            key = hashlib.sha256("\n".join([source, machine.triple, cpu, features, llvmlite.__version__]).encode())
            path = _cache_folder() / f"{key.hexdigest()}.kernel"
            code = _read(path)
            if code is None:
                code = _compile(source, machine)
                with suppress(OSError), replacing(path) as scratch:  # a cache that cannot be written only costs time
                    scratch.write_bytes(_seal(path, code) + code)
            self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
            self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._engine.get_function_address("routine"))


class Arguments:
    """The arguments of one caller, kept between calls so that only those that change cost time.

    Machine code checks nothing, so each argument is checked here against the type that the routine declared.
    """

    def __init__(self, compiled: Compiled) -> None:
        self._compiled, self._missing = compiled, set(compiled.parameters)
        self._words = np.zeros(len(compiled.parameters), np.int64)
        self._reals, self._address = self._words.view(np.float64), self._words.ctypes.data
        self._arrays: dict[str, Array] = {}  # kept alive while the routine has their addresses

    def set(self, **arguments: Array | float) -> "Arguments":
        for name, value in arguments.items():
            place, declared = self._compiled.parameters[name]
            if isinstance(value, np.ndarray):
                if self._arrays.get(name) is value:
                    continue
                if isinstance(declared, np.dtype) and value.dtype == declared and value.flags.c_contiguous:
                    self._words[place] = ctypes.addressof(ctypes.c_char.from_buffer(value.data))  # .ctypes is slower
                    self._arrays[name] = value
                    continue
            elif declared is int and isinstance(value, int | np.integer):
                self._words[place] = value
                continue
            elif declared is float and isinstance(value, float | int | np.floating | np.integer):
                self._reals[place] = value
                continue
            wanted = f"a contiguous array of {declared}" if isinstance(declared, np.dtype) else declared.__name__
            raise TypeError(f"{name} must be {wanted}, not {reprlib.repr(value)}")
        self._missing.difference_update(arguments)
        return self

    def call(self) -> None:
        if self._missing:
            raise TypeError(f"no value was given for {', '.join(sorted(self._missing))}")
        self._compiled.function(self._address)


def aligned(size: int, kind: Kind, at: int = 0) -> Array:
    """Zeros whose element `at` starts a cache line, with a margin on either side that a routine may read."""
    line = _CACHE_LINE // kind.itemsize
    store = np.zeros(size + line + 2 * _MARGIN, kind)
    skip = _MARGIN + (-store.ctypes.data // kind.itemsize - at) % line
    return store[skip : skip + size]


def _cache_folder() -> Path:
    return Path(os.environ.get("SHERATE_CACHE") or user_cache_path("sherate"))


def _seal(path: Path, code: bytes) -> bytes:
    """A digest of the code and of its name, so that an entry that is damaged or renamed is never run."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if _seal(path, stored[_DIGEST_BYTES:]) == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    return None


def _compile(source: str, machine: Any) -> bytes:
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))
