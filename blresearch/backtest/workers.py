"""Running tasks in this process, in local worker processes, or on a Dask cluster."""

import os
import pickle
import shutil
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS must be loaded before the thread pools are listed)
from threadpoolctl import ThreadpoolController

from blresearch.backtest.packing import read_arrays, write_arrays
from blresearch.core.components.code import SentSource
from blresearch.core.components.fingerprint import Fingerprint
from blresearch.core.errors import ConfigError, Error
from blresearch.market import Panel

T = TypeVar("T")
_CLUSTER_SECONDS = 30
_WATCH_SECONDS = 0.2
_thread_pools = cache(ThreadpoolController)
_folders_in_use: set[Path] = set()
"""In a worker: where it has left results."""


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread.

    NumPy and SciPy each bring a pool, and on matrices of this size the two spend longer waiting on
    each other than working. It also makes results the same for any number of workers.
    """
    return _thread_pools().limit(limits=1, user_api="blas")


class Workers:
    """Runs `function(panel, *arguments)` here, one call after another."""

    count = 1
    local = True

    def __init__(self, panel: Panel) -> None:
        self._panel = panel

    def map(self, function: Callable[..., T], tasks: Iterable[tuple[object, ...]]) -> Iterator[T]:
        """The results, in any order."""
        return (function(self._panel, *arguments) for arguments in tasks)


class _Remote(Workers):
    """Sends tasks to other processes. `code` is the user's own, which travels with the tasks."""

    local = False

    def __init__(self, panel: Any, count: int, code: Fingerprint) -> None:
        super().__init__(panel)
        self.count, self._modules, self._source = count, code.modules, SentSource(code.source_files)

    def map(self, function: Callable[..., T], tasks: Iterable[tuple[object, ...]]) -> Iterator[T]:
        parcels = [self._pickled(arguments) for arguments in tasks]
        try:
            yield from self._results(function, parcels)
        except Exception as error:
            raise Error(
                f"A worker failed: {type(error).__name__}: {error} If memory ran out, use fewer workers."
            ) from error

    def _results(self, function: Callable[..., T], parcels: list[bytes]) -> Iterator[T]:
        raise NotImplementedError

    def _pickled(self, arguments: tuple[object, ...]) -> bytes:
        """The arguments with the user's own code inside, so that a worker needs no copy of their files."""
        import cloudpickle

        with ExitStack() as undo:
            for module in self._modules:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return pickle.dumps((self._source, cloudpickle.dumps(arguments)))
            except Exception as error:
                raise ConfigError(
                    f"The study cannot be sent to workers: {error}. Run it with one job."
                ) from error


class _Processes(_Remote):
    """Processes on this machine. Their results' arrays come back in files, as a pipe copies them thrice."""

    def __init__(self, panel: Panel, parallel: Any, folder: str, code: Fingerprint) -> None:
        super().__init__(panel, parallel.n_jobs, code)
        self._parallel, self._folder = parallel, Path(folder)

    def _results(self, function: Callable[..., T], parcels: list[bytes]) -> Iterator[T]:
        from joblib import delayed

        calls = (delayed(_run_to_file)(function, self._panel, parcel, self._folder) for parcel in parcels)
        for rest, path in self._parallel(calls):
            buffers, _ = read_arrays(path)
            path.unlink()
            yield pickle.loads(rest, buffers=buffers)


class _Cluster(_Remote):
    """The workers of a Dask cluster, however many it has or loses."""

    def __init__(self, panel: Panel, client: Any, code: Fingerprint) -> None:
        try:
            client.wait_for_workers(1, timeout=_CLUSTER_SECONDS)
        except TimeoutError:
            raise ConfigError(
                f"The Dask cluster has had no worker for {_CLUSTER_SECONDS} seconds. Start one and run again."
            ) from None
        with warnings.catch_warnings(action="ignore"):  # Dask's advice on large tasks is to scatter them.
            # Scattered data dies with its worker. The scheduler keeps a task, and can run it again.
            sent = client.submit(pickle.loads, pickle.dumps(panel), pure=False)
        super().__init__(sent, max(sum(client.nthreads().values()), 1), code)
        self._client = client

    def _results(self, function: Callable[..., T], parcels: list[bytes]) -> Iterator[T]:
        from distributed import as_completed

        with warnings.catch_warnings(action="ignore"):
            futures = [self._client.submit(_run, function, self._panel, each, pure=False) for each in parcels]
        try:
            for future in as_completed(futures, loop=self._client.loop):
                yield future.result()
                future.release()
        finally:
            for future in futures:
                future.release()


def _run(function: Callable[..., T], panel: Panel, parcel: bytes) -> T:
    source, arguments = pickle.loads(parcel)
    source.install()
    with one_blas_thread():
        # joblib hands over memory maps, and arithmetic on that subclass is slow.
        return function(panel.head(len(panel.dates)), *pickle.loads(arguments))


def _run_to_file(
    function: Callable[..., object], panel: Panel, parcel: bytes, folder: Path
) -> tuple[bytes, Path]:
    """A task's result, pickled without its arrays, and the file that holds those."""
    _folders_in_use.add(folder)
    buffers: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(_run(function, panel, parcel), protocol=5, buffer_callback=buffers.append)
    path = folder / uuid.uuid4().hex
    write_arrays(path, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])
    return rest, path


def _end_with(parent: int) -> None:
    """Make this worker stop when the process that started it does. A killed process cannot tell it to."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        for folder in list(_folders_in_use):
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def start_workers(
    panel: Panel, n_jobs: int, scheduler: Any, code: Callable[[], Fingerprint]
) -> Iterator[Workers]:
    """Workers for one run. `scheduler` is a Dask client or address; `code` finds the user's code."""
    if not isinstance(n_jobs, int) or n_jobs == 0:
        raise ConfigError(f"n_jobs must be a number of processes, or -1 for one a core, not {n_jobs!r}.")
    if scheduler is not None and n_jobs != 1:
        raise ConfigError(
            "Give n_jobs or a Dask scheduler, not both: the cluster sets the number of workers."
        )
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        if scheduler is not None:
            client = stack.enter_context(_connect(scheduler)) if isinstance(scheduler, str) else scheduler
            yield _Cluster(panel, client, code())
        elif n_jobs == 1:
            yield Workers(panel)
        else:
            import joblib

            folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            watched = {"initializer": _end_with, "initargs": (os.getpid(),)}
            stack.enter_context(joblib.parallel_config("loky", inner_max_num_threads=1, **watched))
            count = joblib.effective_n_jobs(n_jobs)
            parallel = joblib.Parallel(count, return_as="generator_unordered", batch_size=1)
            yield _Processes(panel, stack.enter_context(parallel), folder, code())


def _connect(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=10, set_as_default=False)
    except ImportError:
        raise ConfigError('Dask is not installed. Install blresearch with its "dask" extra.') from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
