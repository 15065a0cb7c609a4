"""The whole configuration file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from baserate.config.http import Http
from baserate.config.inputs import Inputs
from baserate.config.kafka import Kafka
from baserate.config.model import Model
from baserate.config.prometheus import Prometheus
from baserate.config.section import Section
from baserate.config.webhooks import Webhook


@dataclass(frozen=True)
class Classifier:
    """One yes-or-no question: a binary model, or one class of a model against the rest."""

    name: str
    model: Model
    model_name: str
    class_name: str | None = None


class Config(Section):
    models: dict[str, Model] = Field(min_length=1)
    inputs: Inputs = Inputs()
    kafka: Kafka | None = None
    http: Http = Http()
    webhooks: dict[str, Webhook] = Field(default_factory=dict)
    prometheus: Prometheus = Prometheus()

    @model_validator(mode="after")
    def _shared_labels_exist(self) -> Self:
        for name, model in self.models.items():
            if model.labels.shared_with not in (None, *self.models):
                raise ValueError(f"models.{name}.labels.from must be one of {list(self.models)}")
        return self

    @model_validator(mode="after")
    def _routed_models_exist(self) -> Self:
        known = list(dict.fromkeys([*self.models, *self.classifiers]))
        for name, webhook in self.webhooks.items():
            if not set(webhook.models) <= set(known):
                raise ValueError(f"webhooks.{name}.models must be among {known}")
        return self

    def with_every_id(self) -> Self:
        """For what reads records on a monitor's behalf, and must see all of them."""
        whole = {"monitored_share": 1.0}
        models = {name: model.model_copy(update=whole) for name, model in self.models.items()}
        return self.model_validate(self.by_key() | {"models": models})

    @cached_property
    def classifiers(self) -> dict[str, Classifier]:
        """What the engine monitors, by name: `fraud`, or `moderation/spam` for a class."""
        found = []
        for name, model in self.models.items():
            classes = [Classifier(f"{name}/{one}", model, name, one) for one in model.classes]
            found += classes or [Classifier(name, model, name)]
        return {classifier.name: classifier for classifier in found}
