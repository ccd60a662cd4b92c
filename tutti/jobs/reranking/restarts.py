"""A tuning study: the restarts of the search that have run, which a larger budget or a resumed step need not repeat."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from tutti.jobs.errors import InputError
from tutti.jobs.files import replacing
from tutti.jobs.settings import Settings


class Restart(Settings):
    qualities: list[float]
    """Of each trial."""
    weights: list[float]
    """The best that polishing reached."""


RESTARTS = TypeAdapter(dict[str, Restart])


class SavedRestarts:
    """Restarts by a digest of all that they depend on. They are kept at `path`, and `earlier` studies are only read.

    A restart depends on no other, so a continued study ends exactly as a fresh one would. It is kept as JSON because
    Optuna's own storages hold the sampler as a pickle.
    """

    def __init__(self, path: Path | None = None, earlier: Iterable[Path] = ()) -> None:
        self.path = path
        self.restarts: dict[str, Restart] = {}
        self.earlier: dict[str, Restart] = {}
        for other in earlier:
            with suppress(OSError, ValidationError):  # It was freed or damaged, which only costs time.
                self.earlier |= RESTARTS.validate_json(other.read_bytes())
        if path and path.exists():
            try:
                self.restarts = RESTARTS.validate_json(path.read_bytes())
            except ValidationError:
                raise InputError("This is not a tuning study. Delete it to tune afresh.", path) from None

    def restart(self, key: str, run: Callable[[], Restart]) -> Restart:
        if key not in self.restarts:
            self.restarts[key] = self.earlier.get(key) or run()
            if self.path:
                with replacing(self.path) as draft:
                    draft.write_bytes(RESTARTS.dump_json(self.restarts))
        return self.restarts[key]
