"""Observe which files the user's code reads and writes, in Python and through native libraries."""

import os
import re
import sys
import types
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

from vbench.file_state import read_signature

_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_WRITER_NAME = re.compile("writ|save|dump|export|serializ", re.IGNORECASE)
# What a Python function opens is seen when it opens it. The others are methods of built-in types.
_IGNORED_CALLABLES = (types.FunctionType, types.MethodType, types.MethodDescriptorType, types.WrapperDescriptorType)
_FREE_TOOL_IDS = (3, 4)  # the others are reserved for debuggers, coverage, profilers and optimizers

_active_trackers: list["FileTracker"] = []


@dataclass(frozen=True)
class FileRead:
    """The first time that a file was opened."""

    name: str  # relative only if it was opened relative to the directory that the run started in
    signature: Hashable
    is_writable: bool


class FileTracker:
    """Collects reads and writes by absolute path, from all threads, while `track` is active."""

    def __init__(self) -> None:
        self.reads: dict[str, FileRead] = {}
        self.writes: set[str] = set()
        self._start_directory = os.getcwd()

    @contextmanager
    def track(self) -> Iterator[None]:
        """Observe the block."""
        tool_id = _install_hooks()
        # A .pyc file is trusted by whole seconds and size, so it could hide a quick edit from the next run.
        wrote_bytecode, sys.dont_write_bytecode = not sys.dont_write_bytecode, True
        _active_trackers.append(self)
        sys.monitoring.set_events(tool_id, sys.monitoring.events.CALL)
        try:
            yield
        finally:
            sys.monitoring.set_events(tool_id, 0)
            _active_trackers.remove(self)
            sys.dont_write_bytecode = not wrote_bytecode

    def add_read(self, path: Any, is_writable: bool = False) -> None:
        """Note a read, if `path` names a regular file."""
        if not isinstance(path, str | bytes | PurePath) or not os.path.isfile(path):
            return
        name = os.path.normpath(os.fsdecode(path))
        absolute_path = os.path.abspath(name)
        if absolute_path not in self.reads:
            name = name if os.getcwd() == self._start_directory else absolute_path
            self.reads[absolute_path] = FileRead(name, read_signature(absolute_path), is_writable)

    def add_write(self, path: Any) -> None:
        """Note a write. A file descriptor is ignored, since its `open` has been seen."""
        if isinstance(path, str | bytes | PurePath):
            self.writes.add(os.path.abspath(os.fsdecode(path)))


@cache
def _install_hooks() -> int:
    """An audit hook cannot be removed, so one serves the whole process."""
    sys.addaudithook(_handle_audit_event)
    tool_id = next(each for each in _FREE_TOOL_IDS if sys.monitoring.get_tool(each) is None)
    sys.monitoring.use_tool_id(tool_id, "vbench")
    sys.monitoring.register_callback(tool_id, sys.monitoring.events.CALL, _handle_call)
    return tool_id


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    for tracker in _active_trackers:
        if event == "open" and arguments[2] & _WRITE_FLAGS:
            tracker.add_write(arguments[0])
        elif event == "open":
            tracker.add_read(arguments[0], is_writable=bool(arguments[2] & os.O_RDWR))
        elif event == "os.rename":
            tracker.add_write(arguments[1])
        elif event == "exec":  # a module, which may have come from its .pyc file
            tracker.add_read(getattr(arguments[0], "co_filename", None))
        elif event == "import":  # an extension module
            tracker.add_read(arguments[1])
        elif event == "subprocess.Popen" and isinstance(arguments[1], list | tuple):
            for word in arguments[1]:
                tracker.add_read(word, is_writable=True)


def _handle_call(code: types.CodeType, offset: int, function: Any, first_argument: Any) -> object:
    """Native readers, such as safetensors' and torch's, raise no audit event. They take the path first."""
    if not issubclass(type(first_argument), str | PurePath) or not _may_read_natively(function):
        return sys.monitoring.DISABLE  # this call site costs nothing from now on
    for tracker in _active_trackers:
        tracker.add_read(first_argument)
    return None


def _may_read_natively(function: Any) -> bool:
    if type(function) in _IGNORED_CALLABLES or not issubclass(type(function), type | types.BuiltinFunctionType):
        return False
    # Classes of Rust extensions claim to be in `builtins`, so the module must really have the name.
    module_name = str(function.__module__)
    is_standard = module_name.partition(".")[0] in sys.stdlib_module_names
    if is_standard and hasattr(sys.modules.get(module_name), function.__name__):
        return False
    return not _WRITER_NAME.search(function.__name__)
