"""Which candidate pairs are the same thing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import Column, DataFrame

from sparkstream_er.core.base.frame_settings import FrameSettings
from sparkstream_er.core.base.options import known_sources, names
from sparkstream_er.core.fields.blanks import without_blanks
from sparkstream_er.core.fields.kinds import checked
from sparkstream_er.core.matching.fitted import fit, refit
from sparkstream_er.core.model.matcher import Matcher, refined
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.base.metadata import require_static, settings_of, with_settings
from sparkstream_er.spark.graph.pairs import as_labels, as_pairs, note_among
from sparkstream_er.spark.graph.static_recipe import stored_lists
from sparkstream_er.spark.live.table import LiveTable, is_live, live_step, settings_in
from sparkstream_er.spark.matching.calibrated import repeating_in
from sparkstream_er.spark.matching.candidates import Candidates, Listed
from sparkstream_er.spark.matching.default import ByDefault, learned_model, text_sample
from sparkstream_er.spark.matching.judges import checked_threshold, judge_of
from sparkstream_er.spark.matching.samples import collect_examples
from sparkstream_er.spark.records.profiles import require_profiles
from sparkstream_er.spark.records.versions import current_columns, is_plain


def match(
    graph_or_pairs: DataFrame | LiveTable,
    profiles: DataFrame,
    *,
    matcher: float | Column | Callable[..., Any] | Matcher | None = None,
    many: str | Sequence[str] = (),
    threshold: float | None = None,
    fields: Mapping[str, str | None] | None = None,
) -> DataFrame | LiveTable:
    """Score each candidate, and keep the pairs that are the same thing. The score is in the column `weight`.

    Args:
        graph_or_pairs: Candidates, static or streaming. A stream gives a `LiveTable`.
        profiles: The records. A pair that names a record which is not here is no match.
        matcher: None learns from the data, and scores a probability. A number keeps the pairs of at least that
            weight. A fitted `Matcher`, a Column over the structs `left` and `right`, or a function of two aligned
            pandas frames gives booleans, or scores of which 0.5 and above is a match.
        many: Sources that may hold several records of one entity, although they are not deduplicated.
        threshold: The lowest score that counts as a match; by default, 0.5. Raise it for fewer wrong matches.
        fields: For the default matcher: the kind of a column, such as "phone", or None to ignore it.
    """
    require_profiles(profiles)
    judge = judge_of(matcher, checked(fields, settings_of(profiles).attributes))
    threshold = checked_threshold(threshold, judge)
    if fields and matcher is not None:
        raise ValueError("fields applies to the default matcher. Leave it out, or pass it to fit_matcher.")
    many = _many(many, profiles)
    if is_live(graph_or_pairs):
        settings = settings_in(graph_or_pairs).with_repeating(many)
        step = judge.step(settings.who_repeats(None), threshold)
        return live_step(graph_or_pairs, step, profiles=profiles, settings=settings)
    edges = as_pairs(graph_or_pairs)
    require_static(profiles, "match, with static pairs,", "Pass the profiles that the pairs came from.")
    settings = settings_of(edges)
    if many and settings.repeating is None:
        found = repeating_in(edges, settings)
        settings = replace(settings, repeating=found if isinstance(found, bool) else tuple(found))
    settings = settings.with_repeating(many)
    if isinstance(judge, ByDefault) and (lists := stored_lists(graph_or_pairs)):
        matches = judge.among(Listed(lists), _records(profiles), settings, threshold)
    else:
        matches = judge.matches(edges, _records(profiles), settings, threshold)
    matches = with_settings(matches, settings | FrameSettings(advice=settings_of(matches).advice))
    if isinstance(judge, ByDefault) and is_plain(profiles):
        note_among(matches, profiles)
    return matches


def fit_matcher(
    graph_or_pairs: DataFrame,
    profiles: DataFrame,
    *,
    labels: DataFrame | None = None,
    many: str | Sequence[str] = (),
    fields: Mapping[str, str | None] | None = None,
) -> Matcher:
    """Fit a matcher on static data. You can save it, and use it on other data or on a stream.

    Its score depends only on the pair's two records, in either order, and it learns nothing further.

    Args:
        graph_or_pairs: Static candidates. A bounded sample of them is brought to the driver.
        profiles: Their records.
        labels: The pair columns, in either order, and a boolean or 0/1 `label`. Without that column they are
            true pairs, and the other candidates of their records are taken as false. With no labels at all,
            the matcher imitates the default one.
        many: As in `match`.
        fields: As in `match`.
    """
    require_profiles(profiles)
    many, given = _many(many, profiles), checked(fields, settings_of(profiles).attributes)
    if is_live(graph_or_pairs) or profiles.isStreaming:
        raise ValueError(
            "fit_matcher needs static data. Fit on a static sample, and pass the result to match."
        )
    edges = as_pairs(graph_or_pairs)
    if labels is not None:
        labels = as_labels(profiles.sparkSession, labels)
    settings = settings_of(edges)
    candidates, records = Candidates(edges), _records(profiles).transform(materialized, eager=False)
    edges, count, found = candidates.edges, candidates.count, candidates.repeating(settings)
    repeating = found is True or frozenset({*(found or ()), *many})
    examples = None if labels is None else collect_examples(labels, edges, records)
    if model := learned_model(candidates, records, given, repeating):
        return Matcher(model if examples is None else refined(model, *examples))
    text = fit(text_sample(edges, count, records, given), repeating, crowds=True)
    if examples is not None:
        text = refit(text, without_blanks(examples[0], given), *examples[1:])
    return Matcher(text, given)


def _many(many: Any, profiles: DataFrame) -> tuple[str, ...]:
    many = names("many", many)
    known_sources("many", many, settings_of(profiles).sources)
    return many


def _records(profiles: DataFrame) -> DataFrame:
    return current_columns(profiles, "source", "id", "attributes", "group")
