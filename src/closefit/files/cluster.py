"""Files that the workers of a Dask cluster read, one file to a task."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from closefit.errors import ClosefitError, needs_extra, speaking_to_shell
from closefit.sources import choose, no_rows
from closefit.sources.dask_collections import Outcome, merged, summarised
from closefit.sources.source import Merge, Summarise
from closefit.types import FilePath, T
from .file_source import FileSource
from .opening import is_pipe, open_files
from .options import Options
from .parts import Part
from .reader import progress

with needs_extra("dask"):
    import dask
    import distributed


_PATIENCE = 5


class ClusterSource(FileSource):
    """The client reads each file's head; every pass that summarises runs on the workers."""

    home = "remote"
    _held = None

    def __init__(self, paths: Sequence[FilePath], options: Options, client: Any) -> None:
        if any(map(is_pipe, paths)):
            raise ClosefitError("workers can read only files, not a pipe. Name files.")
        super().__init__(open_files(paths, options).readers)
        paths = [path for path in paths if os.fspath(path) in self.paths]  # without empty parts
        self.absolute = [
            (Part if isinstance(p, Part) else str)(Path(p).expanduser().absolute()) for p in paths
        ]
        self.options, self.client = options, client
        self.lengths = [reader.rows or 0 for reader in self.readers]

    def fold(self, summarise: Summarise[T], merge: Merge[T], *, bulky: bool = False) -> T:
        self.check_unchanged()
        work = partial(
            _of_file,
            self.options,
            self.columns,
            self.carried,
            summarise,
            merge,
            speaking_to_shell.get(),
        )
        starts = accumulate(self.lengths, initial=0)
        outcomes = list(map(dask.delayed(work, traverse=False), self.absolute, starts))
        total, *receipts = self.client.compute(
            [merged(outcomes, merge), *(o[1:] for o in outcomes)]
        )
        try:
            for done, _ in enumerate(distributed.as_completed(receipts, with_results=True), 1):
                progress.get()("the cluster", done / len(receipts))
            summary: T | None = total.result()
        except distributed.KilledWorker as error:
            raise ClosefitError(
                f"workers kept dying on one file. Check their memory. {error}"
            ) from None
        for i, (rows, remarks) in enumerate(self.client.gather(receipts)):
            self.lengths[i], self.readers[i].left_out = rows, remarks
        if summary is None:
            raise no_rows()
        return summary


def _of_file(
    options: Options,
    columns: tuple[str, ...],
    carried: tuple[str, ...],
    summarise: Summarise[T],
    merge: Merge[T],
    for_shell: bool,
    path: str,
    start: int,
) -> Outcome:
    token = speaking_to_shell.set(for_shell)
    try:
        table = open_files([path], options)
        outcome = summarised(choose(table, columns).carrying(carried), start, summarise, merge)
    finally:
        speaking_to_shell.reset(token)
    return outcome._replace(remarks=list(table.readers[0].left_out))


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    """A client of the cluster at an address, or of a new one that listens on loopback."""
    with ExitStack() as stack:
        if scheduler is None:
            local = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=50,
            )
            address = stack.enter_context(local).scheduler_address
        else:
            address = scheduler
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_PATIENCE))
            client.wait_for_workers(1, timeout=6 * _PATIENCE)
        except (OSError, ValueError, RuntimeError) as error:
            raise ClosefitError(
                f"no scheduler with workers answers at {address} ({error}). "
                "Check the address, or start a local cluster with --workers."
            ) from None
        yield client
