"""Train vision models where clean labels are scarce."""

from typing import TYPE_CHECKING, Any

from renderers.errors import InputError

if TYPE_CHECKING:
    from raypipe.pose.synthetic import SyntheticViews

__all__ = ["InputError", "SyntheticViews"]


def __getattr__(name: str) -> Any:
    """Import torch only for those who need it."""
    if name == "SyntheticViews":
        from raypipe.pose.synthetic import SyntheticViews

        return SyntheticViews
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
