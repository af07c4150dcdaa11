"""What a network predicts: each task's targets, head, loss and figures."""

from ser_plugins.tasks.base import Task
from ser_plugins.tasks.classification import Classification, Emotion, Gender, Votes
from ser_plugins.tasks.ratings import Ratings

__all__ = ["Classification", "Emotion", "Gender", "Ratings", "Task", "Votes"]
