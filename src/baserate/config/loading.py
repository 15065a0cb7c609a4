"""The YAML file as a `Config`."""

from pathlib import Path

import yaml

from baserate.config.root import Config


def load_config(path: Path) -> Config:
    return Config.model_validate(yaml.safe_load(path.read_bytes()))
