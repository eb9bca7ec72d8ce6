"""Puts what the detector finds into words and pictures: alarms, their updates and their ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from poemflow.engine.drift.changes import Cause, DriftFindings, Ended, Shift, Started
from poemflow.images.png import encode_png
from poemflow.schemas.monitoring import (
    Alarm,
    AlarmUpdate,
    ConceptChange,
    DriftEvent,
    UnfamiliarPatch,
)

NAMED_SHIFTS = 3
NAMED_IDS = 3

# What images are, or have, when a signal is low and when it is high.
_WORDS = {
    "reconstruction_error": ("are unusually easy to reconstruct", "are hard to reconstruct"),
    "confidence": ("get a low confidence", "get a high confidence"),
    "brightness": ("are dark or dull", "are bright"),
    "contrast": ("have low contrast", "have high contrast"),
    "sharpness": ("are smooth or blurred", "are sharp or noisy"),
    "colour": ("lean to one colour",) * 2,
    "layout": ("have their light and dark parts in other places",) * 2,
    "latent": ("lie in one part of the latent space",) * 2,
    "features": ("give the model unusual features",) * 2,
    "concepts": ("show little or no “{name}”", "show much “{name}”"),
    "unfamiliar_parts": ("match the concepts closely", "have parts that match no concept"),
    "misses": ("hit the fitted base", "miss the fitted base"),
}
_ENDINGS: dict[Cause, str] = {
    "recovered": "is back to normal",
    "baseline": "has a new reference",
    "silence": "has sent nothing for a day",
    "bundle": "is now judged by another bundle",
}


@dataclass(frozen=True)
class DisplayNames:
    """The names of the classes and of the concepts, each indexed by id."""

    classes: Sequence[str]
    concepts: Sequence[str]


def started_alarm(started: Started, bundle: str, names: DisplayNames) -> Alarm:
    at, since = (datetime.fromtimestamp(time, UTC) for time in (started.at, started.since))
    ids, subject = [example.id for example in started.examples], _subject(started.source)
    findings = started.findings or DriftFindings(0, [], [])
    concepts = [_concept(shift, names) for shift in findings.shifts if shift.signal == "concepts"]
    if started.kind == "stuck":
        sentences = [f"{subject} is stuck: it has sent the same frame since {_moment(since)}."]
    else:
        sentences = [f"{subject} has drifted since about {_moment(since)}."]
        sentences.append(f"Of its last {findings.images:,} images up to {_moment(at, since)},")
        sentences.append(f"{_shares(findings, names)}.")
    for change in ("grew", "faded"):
        if named := [f"“{each.name}”" for each in concepts if each.change == change]:
            sentences.append(f"Concepts that {change}: {', '.join(named)}.")
    if ids:
        sentences.append(f"Look at {', '.join(ids[:NAMED_IDS])}.")
    event = DriftEvent(
        event="started",
        at=at,
        bundle=bundle,
        source=started.source,
        signals=list(dict.fromkeys(shift.signal for shift in findings.shifts)) or ["stuck"],
        message=" ".join(sentences),
        example_ids=ids,
        since=since,
        concepts=concepts,
    )
    pictures = {e.id: encode_png(e.thumbnail) for e in started.examples if e.thumbnail is not None}
    return Alarm(started=event, pictures=pictures, patches=_patches(findings))


def updated_alarm(alarm: Alarm, time: float, findings: DriftFindings, names: DisplayNames) -> Alarm:
    """Return the alarm with its latest findings. It keeps its patches until there are newer."""
    at = datetime.fromtimestamp(time, UTC)
    when = _moment(at, alarm.started.since)
    message = f"Of its latest {findings.images:,} images, up to {when}, {_shares(findings, names)}."
    latest, patches = AlarmUpdate(at=at, message=message), _patches(findings) or alarm.patches
    return alarm.model_copy(update={"latest": latest, "patches": patches})


def ended_event(alarm: Alarm, ended: Ended) -> DriftEvent:
    """Return the event that ends an alarm.

    It repeats the alarm's signals and ids, so that a reader can pair the two.
    """
    message = f"{_subject(ended.source)} {_ENDINGS[ended.cause]}: its {ended.kind} alarm is over."
    at = datetime.fromtimestamp(ended.at, UTC)
    return alarm.started.model_copy(update={"event": "ended", "at": at, "message": message})


def _subject(source: str | None) -> str:
    return "The stream" if source is None else f"Source {source}"


def _moment(moment: datetime, earlier: datetime | None = None) -> str:
    """Leave the date out if it is that of an `earlier` moment in the same message."""
    is_same_day = earlier is not None and earlier.date() == moment.date()
    return f"{moment:%H:%M:%S} UTC" + ("" if is_same_day else f" on {moment:%Y-%m-%d}")


def _shares(findings: DriftFindings, names: DisplayNames) -> str:
    return "; ".join(_share(shift, names) for shift in findings.shifts[:NAMED_SHIFTS])


def _share(shift: Shift, names: DisplayNames) -> str:
    observed, usual = shift.observed, shift.usual
    if shift.signal == "label_mix":
        words = f"are labelled {names.classes[shift.index]}"
    else:
        concept = names.concepts[shift.index] if shift.signal == "concepts" else None
        words = _WORDS[shift.signal][shift.grew].format(name=concept)
        if not shift.grew:  # speak of the side that has grown
            observed, usual = 1 - observed, 1 - usual
    return f"{_percent(observed)} {words} (usually {_percent(usual)})"


def _concept(shift: Shift, names: DisplayNames) -> ConceptChange:
    return ConceptChange(
        id=shift.index,
        name=names.concepts[shift.index],
        change="grew" if shift.grew else "faded",
        observed=round(shift.observed, 3),
        usual=round(shift.usual, 3),
    )


def _patches(findings: DriftFindings) -> list[UnfamiliarPatch]:
    patches = ((example.id, *example.patch) for example in findings.unfamiliar if example.patch)
    return [UnfamiliarPatch(id=id, box=box, picture=encode_png(part)) for id, box, part in patches]


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"
