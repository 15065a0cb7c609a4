"""The YAML file as a `Config`, or an error that names the file, the line, the key and the fix."""

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from baserate.config.problems import Key, explain
from baserate.config.root import Config
from baserate.config.section import Section
from baserate.errors import BaserateError

_MERGE = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """Without YAML's surprises: `no` is a word, `010` is not 8, and no key overrides another."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                key.tag = self.DEFAULT_SCALAR_TAG
                if key.value in lines:
                    problem = f"`{key.value}` is also on line {lines[key.value]}; keep one of them"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                lines[key.value] = key.start_mark.line + 1
        return super().construct_mapping(node, deep)


def _plain_scalar(_: _Loader, node: yaml.Node) -> object:
    text: str = node.value
    if re.fullmatch(r"[+-]?(0|[1-9][\d_]{0,30})", text):
        return int(text.replace("_", ""))
    return {"true": True, "false": False}.get(text.lower(), text)


for _tag in ("bool", "int", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _plain_scalar)


def load_config(path: Path | str) -> Config:
    """Relative paths in the file are taken from its own folder."""
    path = Path(path)
    try:
        text = path.read_bytes()
        data = yaml.load(text, _Loader)
    except OSError as error:
        raise BaserateError(
            f"cannot read {path}: {error.strerror}; `baserate init` writes a configuration"
        ) from None
    except yaml.MarkedYAMLError as error:
        raise BaserateError(_syntax_problem(path, error)) from None
    except yaml.YAMLError:
        raise BaserateError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise BaserateError(f"{path} is not usable YAML: {error}") from None
    try:
        config: Config = _anchored(Config.model_validate(data), path.absolute().parent)
    except ValidationError as error:
        root = yaml.compose(text, _Loader)
        problems = [
            f"{path}, line {_line(root, key)}: {what}" for key, what in explain(error, data)
        ]
        raise BaserateError("\n".join(problems)) from None
    return config


def _syntax_problem(path: Path, error: yaml.MarkedYAMLError) -> str:
    """Without the line's own text, which may hold a secret."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"{path}, line {line}: {error.problem}"
    if "'\\t'" in message:
        return f"{message}; indent with spaces, not tabs"
    if error.context_mark:
        message += f", {error.context} from line {error.context_mark.line + 1}"
    if isinstance(error, yaml.parser.ParserError | yaml.scanner.ScannerError):
        message += "; check the indentation and brackets, and quote values that hold : # % or {"
    return message


def _line(node: yaml.Node | None, key: Key) -> int:
    """The line of the key, or of the nearest one above it that the file has."""
    line = 0
    for step in key:
        children: dict[str | int, tuple[yaml.Node, yaml.Node]] = {}
        if isinstance(node, yaml.MappingNode):
            children = {str(name.value): (name, value) for name, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {index: (item, item) for index, item in enumerate(node.value)}
        if step not in children:
            break
        named, node = children[step]
        line = named.start_mark.line
    return line + 1


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        return folder / value.expanduser()
    if isinstance(value, Section):
        fields = _anchored(value.by_key(), folder)
        return type(value).model_construct(value.model_fields_set, **fields)
    if isinstance(value, dict):
        return {name: _anchored(item, folder) for name, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_anchored(item, folder) for item in value)
    return value
