"""Running tasks in this process, in local worker processes, or on a Dask cluster."""

import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS must be loaded before the thread pools are listed)
from threadpoolctl import ThreadpoolController

from blresearch.backtest.packing import read_arrays, write_arrays
from blresearch.data.market import Panel
from blresearch.errors import ConfigError, Error

T = TypeVar("T")
_thread_pools = cache(ThreadpoolController)


def one_blas_thread() -> Any:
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

    def map(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """The results, in any order."""
        return (function(self._panel, *arguments) for arguments in tasks)


class _Joblib(Workers):
    local = False

    def __init__(
        self, panel: Any, parallel: Any, count: int, modules: Iterable[ModuleType], tray: str | None
    ) -> None:
        super().__init__(panel)
        self._parallel, self.count, self._modules, self._tray = parallel, count, list(modules), tray

    def map(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        from joblib import delayed

        parcels = [self._wrap(arguments) for arguments in tasks]
        try:
            calls = (
                delayed(_unwrap_and_run)(function, self._panel, parcel, self._tray) for parcel in parcels
            )
            for result in self._parallel(calls):
                yield result if self._tray is None else _collect(*result)
        except Exception as error:
            raise Error(
                f"A worker failed: {type(error).__name__}: {error} If memory ran out, use fewer workers."
            ) from error

    def _wrap(self, arguments: tuple[Any, ...]) -> bytes:
        """The arguments with the user's own code inside, so that a worker needs no copy of their files."""
        import cloudpickle

        with ExitStack() as undo:
            for module in self._modules:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return cloudpickle.dumps(arguments)
            except Exception as error:
                raise ConfigError(
                    f"The study cannot be sent to workers: {error}. Run it with one job."
                ) from error


def _unwrap_and_run(function: Callable[..., Any], panel: Panel, parcel: bytes, tray: str | None) -> Any:
    """The task's result. With a `tray` on this machine its arrays go there, as a pipe copies them thrice."""
    with one_blas_thread():
        # joblib hands over memory maps, and arithmetic on that subclass is slow.
        result = function(panel.head(len(panel.dates)), *pickle.loads(parcel))
    if tray is None:
        return result
    buffers: list[pickle.PickleBuffer] = []
    rest, path = (
        pickle.dumps(result, protocol=5, buffer_callback=buffers.append),
        Path(tray, uuid.uuid4().hex),
    )
    write_arrays(path, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])
    return rest, path


def _collect(rest: bytes, path: Path) -> Any:
    buffers, _ = read_arrays(path)
    path.unlink()
    return pickle.loads(rest, buffers=buffers)


@contextmanager
def hire(
    panel: Panel, n_jobs: int, scheduler: Any, modules: Callable[[], Iterable[ModuleType]]
) -> Iterator[Workers]:
    """Workers for one run. `scheduler` is a Dask client or address; `modules` lists the user's code."""
    if not isinstance(n_jobs, int) or n_jobs == 0:
        raise ConfigError(f"n_jobs must be a number of processes, or -1 for one a core, not {n_jobs!r}.")
    if scheduler is not None and n_jobs != 1:
        raise ConfigError(
            "Give n_jobs or a Dask scheduler, not both: the cluster sets the number of workers."
        )
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        if scheduler is None and n_jobs == 1:
            yield Workers(panel)
            return
        import joblib

        cargo, tray = panel, None
        if scheduler is None:
            count = joblib.effective_n_jobs(n_jobs)
            tray = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            stack.enter_context(joblib.parallel_config("loky", inner_max_num_threads=1))
        else:
            client = stack.enter_context(_connect(scheduler)) if isinstance(scheduler, str) else scheduler
            count = max(sum(client.nthreads().values()), 1)
            stack.enter_context(joblib.parallel_config("dask", client=client))
            with warnings.catch_warnings(action="ignore"):  # Dask's advice on large tasks is to scatter them.
                # Scattered data dies with its worker. The scheduler keeps a task, and can run it again.
                cargo = client.submit(pickle.loads, pickle.dumps(panel), pure=False)
        parallel = joblib.Parallel(
            count if scheduler is None else -1, return_as="generator_unordered", batch_size=1
        )
        yield _Joblib(cargo, stack.enter_context(parallel), count, modules(), tray)


def _connect(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=10, set_as_default=False)
    except ImportError:
        raise ConfigError('Dask is not installed. Install blresearch with its "dask" extra.') from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
