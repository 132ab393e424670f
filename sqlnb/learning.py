"""From a source to a spec and its counts, with nothing stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from sqlnb import limits, progress
from sqlnb.binning import Histograms, histograms
from sqlnb.engines.base import Engine, Reading
from sqlnb.errors import Error, listed
from sqlnb.features import terms_of
from sqlnb.features.cuts import Histogram, mdl_cuts
from sqlnb.labels import in_order, place_of, read_labels, target_of, typed_by
from sqlnb.options import Options
from sqlnb.queries.counting import COUNT_COLUMNS, counts
from sqlnb.queries.histogram import Range, bin_counts
from sqlnb.queries.labelled import Labelled
from sqlnb.selection import select_features
from sqlnb.sources.source import Source
from sqlnb.spec import Feature, Spec
from sqlnb.trees import Query, Relation, col, select, union_all


@dataclass(frozen=True)
class Learnt:
    """A whole model. `fitted` has any (feature, value, class, weight) that counts do not give."""

    spec: Spec
    counts: Relation
    fitted: Relation | None = None


@dataclass(frozen=True)
class Lesson:
    """Labelled rows, and what is to be learnt from them."""

    engine: Engine
    spec: Spec
    labelled: Labelled
    readings: Mapping[str, Reading]
    sizes: Mapping[int, int]  # roughly how many values a feature has, where that is known
    uncut: Mapping[int, Range]  # the ranges of the features whose bins are still to be learnt
    cut_points: Callable[[Histogram], tuple[float, ...]] = mdl_cuts
    class_rows: Mapping[str, int] = field(default_factory=dict)

    def counts(self, features: Sequence[Feature] | None = None) -> Query:
        """The counts of the classes, and of all features or only these."""
        terms = terms_of(self.engine.syntax, self.spec, self.readings)
        wanted = terms if features is None else [terms[feature.id] for feature in features]
        return counts(self.engine.syntax, self.labelled, wanted, self.sizes)

    @property
    def ready(self) -> list[Feature]:
        """The features that can be counted as they are."""
        return [feature for feature in self.spec.features if feature.id not in self.uncut]

    @contextmanager
    def histograms(self, folds: int = 1) -> Iterator[Histograms | None]:
        if not self.uncut:
            yield None
            return
        progress.step("Finding bins")
        numbers = {
            id_: (self.readings[self.spec.features[id_].column].value, range_)
            for id_, range_ in self.uncut.items()
        }
        with histograms(self.engine, self.labelled, numbers, folds) as found:
            yield found

    def cut(self, found: Histograms | None, without_fold: int | None = None) -> Spec:
        """The spec, with the bins that the histograms call for."""
        features = list(self.spec.features)
        for id_ in self.uncut:
            assert found
            cuts = self.cut_points(found.of(id_, without_fold))
            features[id_] = replace(features[id_], cuts=cuts)
        return replace(self.spec, features=tuple(features))


def prepare(engine: Engine, source: Source, target_column: str, options: Options) -> Lesson:
    progress.step("Looking at the columns")
    target = target_of(engine, source, target_column)
    labels = read_labels(engine, source, target, case_option=options.case, weight=options.weight)
    target = typed_by(target, source, labels.rows)
    classes = in_order(target, labels.rows)
    chosen = select_features(engine, source, labels.labelled, target, options)
    spec = Spec(
        target,
        classes,
        chosen.features,
        chosen.left_out,
        alpha=1.0 if options.alpha is None else options.alpha,
        smoothing=options.smoothing,
        epsilon=options.epsilon,
        weight=options.weight,
        case=options.case,
        notations=tuple(sorted({each.notation for each in chosen.readings.values()} - {""})),
    )
    spec = replace(spec, priors=_priors(spec, options.priors))
    rows = {name: labels.rows[name] for name in classes}
    return Lesson(
        engine, spec, labels.labelled, chosen.readings, chosen.sizes, chosen.uncut, class_rows=rows
    )


@contextmanager
def counted(lesson: Lesson) -> Iterator[Learnt]:
    """Plain Naive Bayes, in scratch tables that last as long as the block."""
    engine = lesson.engine
    with ExitStack() as tables:
        found = tables.enter_context(lesson.histograms())
        spec = lesson.cut(found)
        parts: list[Query] = [select(map(col, COUNT_COLUMNS), from_=lesson.counts(lesson.ready))]
        if found:
            binned = [spec.features[id_] for id_ in lesson.uncut]
            parts.append(bin_counts(lesson.labelled, found.cells, binned))
        progress.step("Counting")
        learnt = Learnt(spec, tables.enter_context(engine.scratch(union_all(parts))))
        check_size(engine, learnt)
        yield learnt


def check_size(engine: Engine, learnt: Learnt) -> None:
    """Refuse a model whose weights would not fit, before they are spread over every class."""
    most = limits.WEIGHTS // len(learnt.spec.classes)
    if engine.fetch(select(["count(*)"], from_=learnt.counts))[0][0] <= most:
        return
    by_feature = select(
        ["feature", "count(DISTINCT value)"], from_=learnt.counts, group=["feature"]
    )
    sizes = dict(engine.fetch(by_feature))
    if sum(sizes.values()) > most:
        largest = max(sizes, key=sizes.__getitem__)
        raise Error(
            f"{sum(sizes.values()):,} values and words times {len(learnt.spec.classes):,} classes "
            f"is past the limit of {limits.WEIGHTS:,} weights. Exclude "
            f"{learnt.spec.features[largest].column!r}, which has {sizes[largest]:,} values."
        )


def _priors(
    spec: Spec, given: str | Mapping[object, float] | None
) -> str | dict[str, float] | None:
    if given is None or isinstance(given, str):
        return given
    priors = {spec.classes[place_of(spec, label, "priors") - 1]: p for label, p in given.items()}
    if lacking := [spelling for spelling in spec.classes if spelling not in priors]:
        raise Error(f"priors lacks {listed(lacking)}. Give a probability for every class.")
    return priors
