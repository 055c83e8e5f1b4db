"""Train vision models where clean labels are scarce."""

from typing import TYPE_CHECKING, Any

from renderers.errors import InputError

if TYPE_CHECKING:
    from raypipe.pose.synthetic import SyntheticViews
    from raypipe.takeaway.models import load

__all__ = ["InputError", "SyntheticViews", "load"]


def __getattr__(name: str) -> Any:
    """Import torch only for those who need it."""
    if name == "SyntheticViews":
        from raypipe.pose.synthetic import SyntheticViews

        return SyntheticViews
    if name == "load":
        from raypipe.takeaway.models import load

        return load
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
