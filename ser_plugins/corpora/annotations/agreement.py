"""One set of labels from several annotators' sets."""

from collections.abc import Iterator

from ser_plugins.corpora.annotations.segments import Segment


def majority(annotations: list[list[Segment]]) -> Iterator[Segment]:
    """A segment is used if more than half of the annotators give it, with the first one's times."""
    for number, own in enumerate(annotations):
        for segment in own:
            votes = [
                others is own or any(_agree(segment, other) for other in others)
                for others in annotations
            ]
            if segment.fault or (2 * sum(votes) > len(votes) and not any(votes[:number])):
                yield segment
            elif not any(votes[:number]):
                yield segment._replace(left_out="its annotators did not agree")


def _agree(one: Segment, other: Segment) -> bool:
    """Whether they have one label and tier, and an intersection over union above a half."""
    if (one.label, one.tier) != (other.label, other.tier):
        return False
    if one.start is None or one.end is None or other.start is None or other.end is None:
        return one.start == other.start
    overlap = min(one.end, other.end) - max(one.start, other.start)
    return 2 * overlap > max(one.end, other.end) - min(one.start, other.start)
