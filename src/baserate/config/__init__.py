"""The YAML file as typed, validated values."""

from baserate.config.loading import load_config
from baserate.config.model import Model
from baserate.config.root import Classifier, Config

__all__ = ["Classifier", "Config", "Model", "load_config"]
