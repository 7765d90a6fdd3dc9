"""Lets every call in a forked child reach the library, which raises Forked.

A lock that another thread held at the fork would never be released in the child, so the child gets new ones.
"""

import os
import weakref
from typing import Protocol


class Renewable(Protocol):
    def _after_fork(self) -> None:
        """Replaces the object's locks, and drops what it holds for the parent."""


_objects: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_after_fork(renewable: Renewable) -> None:
    _objects.add(renewable)


def _renew_all() -> None:
    for renewable in list(_objects):
        renewable._after_fork()


os.register_at_fork(after_in_child=_renew_all)
