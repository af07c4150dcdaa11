"""Keeping what `--tasks` asks for, and checking that the data has it."""

from dataclasses import replace

from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.records import LABEL, Clip, Entry, Fault, LeftOut
from ser_plugins.errors import DataError, NoLabelsError, SettingsError


def keep_targets(entry: Entry, options: DataOptions) -> Entry:
    if not isinstance(entry, Clip):
        return entry
    clip = replace(entry, ratings={n: r for n, r in entry.ratings.items() if n in options.tasks})
    if LABEL not in options.tasks:
        clip = replace(clip, label="", votes={})
    if clip.label or clip.votes or clip.ratings:
        return clip
    return LeftOut(clip.path, f"no {' or '.join(options.tasks)}")


def check_targets(entries: list[Entry], options: DataOptions) -> None:
    """Refuse a task that no clip has, or a rating that never varies. Bad rows are told first."""
    for option in ("labels", "merge_labels", "raters_votes"):
        if getattr(options, option) and LABEL not in options.tasks:
            raise SettingsError(f"--{option} applies only with label among the --tasks")
    clips = [entry for entry in entries if isinstance(entry, Clip)]
    has_bad_rows = any(isinstance(entry, Fault) and entry.origin for entry in entries)
    if not clips or (has_bad_rows and not options.skip_bad_files):
        return
    for name in options.rating_names:
        values = {clip.ratings[name] for clip in clips if name in clip.ratings}
        if not values:
            known = sorted({name for clip in clips for name in clip.ratings})
            raise DataError(
                f"--tasks {name}: no clip has that rating{', only ' if known else ''}"
                f"{', '.join(known)}. Name a manifest's column with --columns {name}=NAME"
            )
        if len(values) == 1 < len(clips):
            raise DataError(
                f"--tasks {name}: every rating is {values.pop():g}, so there is nothing to predict"
            )
    if LABEL in options.tasks and not any(clip.label or clip.votes for clip in clips):
        raise NoLabelsError(
            "no clip has a label: name its column with --columns label=NAME, "
            "or give only ratings as --tasks"
        )
    if options.raters_votes and not any(clip.votes for clip in clips):
        raise SettingsError(
            "--raters_votes applies only to a manifest whose rows repeat a clip, "
            "and to IEMOCAP, CREMA-D and MSP-Podcast"
        )
