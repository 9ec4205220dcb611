"""The default matcher on static pairs: it learns on a sample, and then judges every pair on the executors."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base import doubts, progress
from sparkstream_er.core.base.connectivity import number_pairs
from sparkstream_er.core.base.frame_settings import FrameSettings
from sparkstream_er.core.base.repeating import Repeating
from sparkstream_er.core.base.schema import PAIR_COLUMNS
from sparkstream_er.core.fields.blanks import without_blanks
from sparkstream_er.core.fields.kinds import Given
from sparkstream_er.core.live.step import Step
from sparkstream_er.core.matching.calibration import calibrate_sample
from sparkstream_er.core.matching.sampling import Sample
from sparkstream_er.core.matching.scorer import MATCH
from sparkstream_er.core.model.default import Advice, ByFields, ByText, layout_for
from sparkstream_er.core.model.learning import learn
from sparkstream_er.core.model.live import MatchByDefault
from sparkstream_er.core.model.model import Model
from sparkstream_er.core.model.repeats import copies, sure_rivals
from sparkstream_er.spark.base.components import map_partitions, whole_components
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.matching import scoring
from sparkstream_er.spark.matching.calibrated import judged, scores_of
from sparkstream_er.spark.matching.candidates import Candidates
from sparkstream_er.spark.matching.judge import Judge, advised
from sparkstream_er.spark.matching.samples import collect_sample, collect_seeds, collect_survey, source_sizes


@dataclass(frozen=True)
class ByDefault(Judge):
    given: Given = ()

    def matches(
        self, edges: DataFrame, records: DataFrame, settings: FrameSettings, threshold: float | None
    ) -> DataFrame:
        return self.among(Candidates(edges), records, settings, threshold)

    def among(
        self, candidates: Candidates, records: DataFrame, settings: FrameSettings, threshold: float | None
    ) -> DataFrame:
        """See `matches`."""
        records, least = records.transform(materialized, eager=False), threshold or MATCH
        repeating = candidates.repeating(settings)
        model = learned_model(candidates, records, self.given, repeating)
        if model is None:
            edges, count = candidates.edges, candidates.count
            progress.step(f"Scoring {count:,} pairs")
            sample = text_sample(edges, count, records, self.given)
            doubts.Doubt().say(doubts.repeating(copies(sample.records, _as_repeating(repeating))))
            found = calibrate_sample(sample, repeating, crowds=True)
            scored = judged(edges, count, records, ByText.of(found, self.given, least))
        else:
            judge = ByFields(model, _as_repeating(repeating), least)
            candidates = candidates.hopeful(records, judge.ceiling())
            progress.step(f"Scoring {candidates.count:,} pairs")
            scored = _probabilities(candidates.edges, candidates.count, records, judge)
        return advised(scored.where(F.col("weight") >= least), Advice(least, model))

    def step(self, repeating: Repeating, threshold: float | None) -> Step:
        return MatchByDefault(repeating, self.given, threshold=threshold)


def _as_repeating(sources: bool | frozenset[str]) -> Repeating:
    return Repeating(sources if isinstance(sources, bool) else tuple(sorted(sources)))


def learned_model(
    candidates: Candidates, records: DataFrame, given: Given, repeating: bool | frozenset[str]
) -> Model | None:
    """The model of these pairs, or None if their records are mostly free text."""
    sizes = source_sizes(records)
    total = sum(sizes.values())
    if not (wanted := candidates.seeds_for(total)):
        return None
    progress.step("Learning what a match looks like")
    seeds = collect_seeds(records, wanted, total)
    if (layout := layout_for(seeds, given)) is None:
        return None
    survey = collect_survey(
        candidates.touching(seeds) if wanted < total else candidates.edges, records, seeds, sizes
    )
    model = learn(survey, layout, _as_repeating(repeating))
    doubts.Doubt().say(doubts.repeating(sure_rivals(model, survey, _as_repeating(repeating))))
    return model


def text_sample(edges: DataFrame, count: int, records: DataFrame, given: Given) -> Sample:
    """The text matcher's sample, without placeholders."""
    sample = collect_sample(edges, count, records)
    return replace(sample, records=without_blanks(sample.records, given))


def _probabilities(edges: DataFrame, count: int, records: DataFrame, judge: ByFields) -> DataFrame:
    # A few tasks, where one would do, so that the other cores are not idle.
    size = min(scoring.PAIRS_A_TASK, max(count // 4 + 1, scoring.PAIRS_A_TASK // 4))
    if judge.repeating.sources is True:  # There are no rivals.
        return scoring.in_buckets(edges, count, records, partial(scores_of, judge), size)
    if count <= scoring.PAIRS_A_TASK:  # Every rival is in the same task.
        return scoring.in_buckets(edges, count, records, partial(scores_of, judge))
    odds = scoring.in_buckets(edges, count, records, judge.similarities, size)
    odds = odds.where(F.col("weight") >= judge.least_threshold).transform(materialized, eager=False)
    ends = [F.col(name) for name in PAIR_COLUMNS]
    return map_partitions(
        whole_components(odds, odds.count(), ends[:2], ends[2:]),
        partial(_among_rivals, judge),
        scoring.SCHEMA,
    )


def _among_rivals(judge: ByFields, pairs: pa.Table) -> pa.Table:
    edges, scores = number_pairs(pairs), np.empty(len(pairs))
    sources = pa.table({"source": edges.source_names.take(edges.source)})
    scores[edges.row] = judge.judge(sources, edges.left, edges.right, edges.weight)
    return pairs.select(list(PAIR_COLUMNS)).append_column("weight", pa.array(scores))
