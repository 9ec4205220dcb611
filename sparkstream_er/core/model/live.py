"""The live form of the default matcher."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkstream_er.core.base import constants, doubts
from sparkstream_er.core.base.arrays import find, to_numpy
from sparkstream_er.core.base.schema import OK
from sparkstream_er.core.fields.blanks import without_blanks
from sparkstream_er.core.fields.kinds import Given
from sparkstream_er.core.live.pairs import PairChanges, PairPieces, Pairs
from sparkstream_er.core.live.records import RecordChanges
from sparkstream_er.core.live.step import Place, Stage, Step
from sparkstream_er.core.matching.calibration import Calibration, calibrate
from sparkstream_er.core.matching.live import Match, MatchByCalibration, SelfCalibrating
from sparkstream_er.core.matching.live_scoring import with_values
from sparkstream_er.core.model.default import (
    Advice,
    ByFields,
    ByText,
    dilution,
    is_model,
    layout_for,
    model_from_json,
)
from sparkstream_er.core.model.learning import learn
from sparkstream_er.core.model.live_screening import Screen
from sparkstream_er.core.model.repeats import copies, sure_rivals
from sparkstream_er.core.model.survey import Survey, seeds_for


@dataclass(frozen=True)
class MatchByDefault(Match):
    given: Given

    def fixed(self) -> dict[str, Any]:
        return {**super().fixed(), "matcher": "model", "fields": self.given or None}

    def continuing(self, fingerprint: dict[str, Any]) -> Step:
        """A table that was started with the text matcher alone keeps it."""
        if fingerprint.get("match's matcher") == "default" and not self.given:
            return MatchByCalibration(self.repeating, threshold=self.threshold)
        return self

    def open(self, place: Place) -> Stage:
        return _Learning(place, self)


class _Learning(SelfCalibrating):
    """Each time that it calibrates, it chooses again between the model and the text matcher."""

    def __init__(self, place: Place, step: MatchByDefault) -> None:
        self._given, self._doubt = step.given, doubts.Doubt()
        self._has_window = "window" in place.store.notes.get("fingerprint", {})
        self._screen: Screen | None = None
        super().__init__(place, step)

    @property
    def advice(self) -> Advice:
        found = self._calibration
        return Advice(self._least, found.model if isinstance(found, ByFields) else None)

    def apply(self, records: RecordChanges, changes: PairChanges) -> PairChanges:
        if self._screen is not None:
            self._screen.forget(np.concatenate([records.replaced, records.deleted]))
        return super().apply(records, changes)

    def _restored(self, text: str) -> Any:
        if is_model(text):
            return ByFields(model_from_json(text), self._repeating, self._least)
        return ByText.of(Calibration.from_json(text), self._given, self._least)

    def _calibrated(self, pairs: PairPieces) -> tuple[Any, bool]:
        self._screen = None
        everyone = self._records.scan(["source", "status"])
        everyone = everyone.filter(to_numpy(everyone["status"]) == OK)
        seeds = np.sort(to_numpy(everyone["_key"]))[: seeds_for(len(everyone), len(pairs))]
        columns = ["source", "id", "attributes", "group"]
        layout = layout_for(Survey.ordered(self._records.get(seeds, columns)), self._given)
        if layout is None:
            records, left, right = with_values(self._records, pairs.each())
            self._doubt.say(doubts.repeating(copies(records, self._repeating)))
            found = calibrate(
                without_blanks(records, self._given),
                left,
                right,
                repeating=self._repeating_among(records),
                crowds=True,
            )
            return ByText.of(found, self._given, self._least), self._is_enough(len(records))
        near = pairs.each(lambda piece: piece[piece.touching(seeds)])
        records = self._records.get(np.concatenate([seeds, near.records]), columns)
        keys, counts = to_numpy(records["_key"]), everyone["source"].value_counts().to_pylist()
        survey = Survey.of(
            records.select(columns),
            find(near.left, keys),
            find(near.right, keys),
            find(seeds, keys),
            {row["values"]: row["counts"] for row in counts},
        )
        model = learn(survey, layout, self._repeating)
        self._doubt.say(doubts.repeating(sure_rivals(model, survey, self._repeating)))
        return ByFields(model, self._repeating, self._least), len(everyone) >= constants.FINAL_MODEL_RECORDS

    def _similar(self, pairs: Pairs) -> Pairs:
        if isinstance(self._calibration, ByFields):
            self._screen = self._screen or Screen(self._calibration, self._records, self._tasks)
            pairs = self._screen.hopeful(pairs, self._dilution())
        return super()._similar(pairs)

    def _similarities(self, pairs: Pairs) -> np.ndarray:
        return super()._similarities(pairs) - self._dilution()

    def _dilution(self) -> float:
        if isinstance(self._calibration, ByFields) and self._progress["final"] and not self._has_window:
            return dilution(self._calibration.model, len(self._records))
        return 0.0

    def _reach(self) -> int:
        rounds = constants.RIVAL_ROUNDS if isinstance(self._calibration, ByFields) else 1
        return rounds * super()._reach()

    def _scores(
        self, sources: pa.Table, left: np.ndarray, right: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        if isinstance(self._calibration, ByFields):
            return self._calibration.judge(sources, left, right, values)
        return super()._scores(sources, left, right, values)
