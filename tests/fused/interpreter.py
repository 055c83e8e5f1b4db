"""Triton's interpreter without the work that has no effect on a result."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest.mock import patch

from triton.runtime import interpreter


@contextmanager
def quick_interpreter():
    """It patches the whole language anew for every call, and computes overflow checks that only debugging reads."""
    builder = interpreter.interpreter_builder
    with (
        patch.object(interpreter, "_patch_lang", cache(interpreter._patch_lang)),
        patch.object(interpreter._LangPatchScope, "restore", lambda _: None),
        patch.object(builder, "options", replace(builder.options, sanitize_overflow=builder.options.debug)),
    ):
        yield
