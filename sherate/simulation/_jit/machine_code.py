"""Compile a recorded routine for this CPU, keep it on disk, and call it free of the GIL."""

import ctypes
import hashlib
import os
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
from sherate.simulation._jit.simd import Routine

_DIGEST_BYTES = hashlib.sha256().digest_size
_compiler = threading.Lock()


class Compiled:
    """Machine code for `routine`. The cache's key is the whole recording, so stale code cannot be picked up."""

    def __init__(self, routine: Routine) -> None:
        self.places = {name: place for place, name in enumerate(routine.parameters)}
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
                    scratch.write_bytes(hashlib.sha256(code).digest() + code)
            self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
            self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._engine.get_function_address("routine"))


class Arguments:
    """The arguments of one caller, kept between calls so that only those that change cost time."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        self._words = np.zeros(len(compiled.places), np.int64)
        self._reals, self._address = self._words.view(np.float64), self._words.ctypes.data
        self._alive: dict[str, Array] = {}

    def set(self, **arguments: Array | float) -> "Arguments":
        for name, value in arguments.items():
            place = self._compiled.places[name]
            if isinstance(value, np.ndarray):
                if self._alive.get(name) is not value:
                    self._alive[name], self._words[place] = value, value.ctypes.data
            else:
                self._alive.pop(name, None)
                (self._reals if isinstance(value, float) else self._words)[place] = value
        return self

    def call(self) -> None:
        self._compiled.function(self._address)


def _cache_folder() -> Path:
    return Path(os.environ.get("SHERATE_CACHE") or user_cache_path("sherate"))


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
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
