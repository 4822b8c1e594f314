"""YAML as calibration tools write it, with a limit on what its aliases expand to."""

import re
from typing import Any

import yaml

MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        nodes = [node]
        for one in nodes:  # grows as it is walked
            if isinstance(one, yaml.SequenceNode):
                nodes += one.value
            elif isinstance(one, yaml.MappingNode):
                nodes += [part for entry in one.value for part in entry]
            if len(nodes) > MAX_VALUES:
                raise ValueError(f"with its aliases expanded, it is past the limit of {MAX_VALUES:,} values")
        return super().construct_document(node)


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.yaml_constructors["tag:yaml.org,2002:seq"])


def load_yaml(text: str) -> Any:
    # OpenCV's "%YAML:1.0" line is not YAML, and `rostopic echo` ends each message with "---".
    text = re.sub(r"%YAML.*", "", text).replace("\t", "    ")
    values = next(filter(None, yaml.load_all(text, _Loader)), None)
    if not isinstance(values, dict):
        raise ValueError("it is not keys and values in valid YAML or JSON")
    return values
