"""What a study file says: its models, their variants, and the tables that compare them."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from ser_plugins.errors import SettingsError

FORMAT = 1
PAPER = "paper"  # the setting in which the published figures were measured


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Overrides(BaseModel):
    """Each undeclared key replaces an entry of an hparams file."""

    model_config = ConfigDict(frozen=True, extra="allow")

    @property
    def overrides(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Model(Overrides):
    hparams: str  # a built-in name, or a file beside the study's
    folds: int | None = None  # in place of every table's


class Variant(Overrides):
    model: str
    members: list[str] = []  # of an ensemble: other variants


class Row(Entry):
    """`published` holds percentages by number of folds, and in a `by_class` table then by label."""

    name: str
    variant: str
    published: dict[int, list[float] | dict[str, list[float]]] = {}
    incomparable: str | None = None  # why the published figure measures something else


class Table(Entry):
    title: str
    folds: list[int] = Field(min_length=1)
    rows: list[Row] = Field(min_length=1)
    figures: list[Literal["wa", "ua", "macro_f1", "gender_ua"]] = ["wa", "ua"]
    by_class: bool = False  # precision, recall and F1 of each label, in place of `figures`
    by_arousal: bool = False  # score expert 1's two groups of emotions, not the emotions
    baselines: list[str] = []  # variants: rows are tested against their best, or the first row
    note: str | None = None

    @model_validator(mode="after")
    def _baselines_are_rows(self) -> Self:
        if self.baselines and self.by_class:
            raise ValueError("a table by class has no baselines")
        if unknown := {*self.baselines} - {row.variant for row in self.rows}:
            raise ValueError(f"the baseline {min(unknown)} is not one of its rows")
        return self


class Source(Entry):
    """The data behind the published figures."""

    corpus: str
    clips: int
    incomparable: str | None = None


class Study(Entry):
    format: int
    published_on: Source
    settings: dict[str, dict[str, Model]]
    variants: dict[str, Variant]
    tables: dict[str, Table]

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        used = {name for variant in self.variants.values() for name in variant.members}
        used |= {row.variant for table in self.tables.values() for row in table.rows}
        if unknown := used - self.variants.keys():
            raise ValueError(f"there is no variant {min(unknown)}")
        models = {name for setting in self.settings.values() for name in setting}
        if unknown := {variant.model for variant in self.variants.values()} - models:
            raise ValueError(f"no setting has the model {min(unknown)}")
        return self

    def tables_of(self, setting: str) -> list[str]:
        """The tables whose rows use only models that this setting has."""
        return [
            name
            for name, table in self.tables.items()
            if all(self.variants[row.variant].model in self.settings[setting] for row in table.rows)
        ]


def read_study(path: Path) -> Study:
    try:
        document = YAML().load(path)
        if isinstance(document, dict) and document.get("format", FORMAT) != FORMAT:
            raise SettingsError(f"{path} is not in format {FORMAT}: upgrade ser-plugins")
        return Study.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise SettingsError(f"{path} is not a study: {place}: {fault['msg']}") from None
    except (YAMLError, OSError, UnicodeError) as error:
        raise SettingsError(f"cannot read {path}: {' '.join(str(error).split())}") from error
