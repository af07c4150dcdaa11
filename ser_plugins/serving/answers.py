"""What the server sends, as OpenAPI describes it."""

from pydantic import BaseModel, ConfigDict, Field

from ser_plugins.serving.limits import Limits


class Label(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    label: str | None = Field(description="Null without speech, or from a model of ratings alone.")
    scores: dict[str, float] = Field(description="Each label's probability.")
    ratings: dict[str, float] = Field(
        default={}, exclude_if=lambda ratings: not ratings, description="Where there are any."
    )
    unfamiliar: bool = Field(description="Whether the speech is unlike the model's training data.")


class Prediction(Label):
    warning: str | None = Field(default=None, description="What is missing of a damaged file.")


class Attention(BaseModel):
    moments: list[float] = Field(description="The attention on each 40 ms. Even attention is 1.")
    effect: float = Field(description="With it off, the largest change in any log odds.")


class Stretch(Label):
    start: float
    end: float
    channel: int | None = Field(default=None, description="With `per_channel`. The first is 1.")
    attention: dict[str, Attention] | None = Field(
        default=None, description="With `explain`, by level."
    )


class Timeline(BaseModel):
    seconds: float
    stretches: list[Stretch]
    warning: str | None = Field(default=None, description="What is missing of a damaged file.")
    envelopes: list[list[float]] | None = Field(
        default=None,
        description="With `explain`: evenly spaced peaks of the mix, or of each channel.",
    )


class Update(Label):
    start: float
    end: float
    time: float
    final: bool


class About(BaseModel):
    labels: list[str]
    ratings: dict[str, list[float]] = Field(description="Each one's lowest and highest value.")
    colours: dict[str, str]
    synthetic: bool = Field(description="Whether the model was trained on synthetic audio.")
    no_attention: str | None = Field(
        description="Why `explain` gives no attention, if it does not."
    )
    limits: Limits


class Refusal(BaseModel):
    detail: str
