"""Forked processes, which start in milliseconds."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

can_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


def forked_pool(processes: int = 1) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(processes, mp_context=multiprocessing.get_context("fork"))


def in_child(function, *arguments):
    """The function's result or exception, from a process that can give up its rights for good."""
    with forked_pool() as pool:
        return pool.submit(function, *arguments).result(timeout=120)
