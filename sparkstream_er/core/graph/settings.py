"""Everything that decides a graph."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from sparkstream_er.core.blocking.settings import Blocking

_UNSET = {"match's threshold": "the default", "top_n": "unlimited", "max_block_size": "unlimited"}

IN_A_FOLDER = "a folder"


@dataclass(frozen=True)
class Settings:
    """The settings of `incremental_metablocking`. Durations are in microseconds."""

    blocking: Blocking = field(default_factory=Blocking)
    weight: str = "tfidf"
    top_n: int | None = 20
    window: int | None = None
    lateness: int = 0
    idle_timeout: int = 300 * 10**6
    reference: tuple[str, ...] = ()
    shards: int = 1
    # Those of a "learned" weight, in the order of `formulas.FEATURES`.
    coefficients: tuple[float, ...] = ()
    # The threshold by which a stream's rows are pruned before they are emitted. The state keeps whole lists.
    prune: str | None = None
    # How many shards hold the keys and share the lists of each group of `within`. None is all of them.
    shards_per_group: int | None = None
    # Whether the window is kept in sealed files: True in a live table's checkpoint, or else IN_A_FOLDER.
    segments: bool | str = False

    def needs_comparisons(self) -> bool:
        """Whether each block's number of comparisons matters. Counting them costs a pass over the window."""
        return bool(self.blocking.purge_and_filter) or self.weight not in ("tfidf", "overlap", "cbs")

    @property
    def catalogue(self) -> tuple[str, ...]:
        """The sources that others are linked to."""
        return self.reference if self.blocking.to is None else (*self.reference, self.blocking.to)

    def fingerprint(self) -> dict[str, Any]:
        """The settings that must not change while a checkpoint is in use, by the names of their options."""
        flat = asdict(self)
        flat |= flat.pop("blocking")
        flat |= flat.pop("keys")
        flat["keys"] = flat.pop("kinds") + flat.pop("own")
        for name in ("window", "lateness"):
            flat[name] = (
                None
                if self.window is None
                else f"{flat[name] / 10**6:.6f}".rstrip("0").rstrip(".") + " seconds"
            )
        del flat["sources"], flat["idle_timeout"]
        # Unset options are left out, so one added in a later release does not outdate a checkpoint.
        return {name: _short(value) for name, value in flat.items() if value not in (None, (), False)}


def _short(value: Any) -> Any:
    text = json.dumps(value)
    return (
        json.loads(text)
        if len(text) <= 300
        else f"{text[:60]}... #{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    )


def differences(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each setting that differs."""
    both = {name: (stored.get(name), given.get(name)) for name in sorted({*stored, *given})}
    return {name: values for name, values in both.items() if values[0] != values[1]}


def shown(name: str, value: Any) -> str:
    """A fingerprint's value in a message. A fingerprint leaves out the options that are not set."""
    return _UNSET.get(name, "not set") if value is None else repr(value)


def require_same(
    stored: Mapping[str, Any],
    given: Mapping[str, Any],
    what: str,
    fix: str = "These cannot change across restarts. Restore them, or start afresh at a new path.",
) -> None:
    """Refuse a restart with other settings, naming each."""
    if changed := differences(stored, given):
        details = "; ".join(
            f"{name} was {shown(name, old)} and is now {shown(name, new)}"
            for name, (old, new) in changed.items()
        )
        raise ValueError(f"{what} was made with other settings: {details}. {fix} Nothing was changed.")
