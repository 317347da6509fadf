"""Load YAML with every scalar as text, so that a prompt such as `no` or a name such as `007` is not converted."""

from collections.abc import Callable
from typing import Any

import yaml

from vbench.errors import InputError

_MAX_EXPANSION = 100  # aliases may make a document this many times larger than its text
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _TextLoader(yaml.SafeLoader):
    """A SafeLoader that resolves only nulls and merge keys."""


_TextLoader.yaml_implicit_resolvers = {
    first_character: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
    for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def load_yaml(text: str, check_pairs: Callable[[list[tuple[str, Any]]], object]) -> list[Any]:
    """Return the non-empty documents in `text`. `check_pairs` gets each mapping's pairs, repeats included."""
    try:
        nodes = list(yaml.compose_all(text, _TextLoader))
        sizes: dict[int, int] = {}
        if sum(_measure_node(node, sizes, check_pairs) for node in nodes) > _MAX_EXPANSION * len(text):
            raise InputError(f"line 1: its aliases expand it more than {_MAX_EXPANSION} times.")
        documents = [_TextLoader("").construct_document(node) for node in nodes]
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line_number}: this is not YAML ({error.problem}).") from None
    except RecursionError:
        raise InputError("line 1: the YAML is nested too deeply.") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last three come from explicit tags
        raise InputError(f"line 1: this is not YAML ({str(error).splitlines()[0]}).") from None
    return [document for document in documents if document is not None]


def _measure_node(
    node: yaml.Node, sizes: dict[int, int], check_pairs: Callable[[list[tuple[str, Any]]], object]
) -> int:
    """Return the number of nodes below `node` once its aliases are expanded."""
    if id(node) not in sizes:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            scalar_keys = [(key, value) for key, value in node.value if isinstance(key, yaml.ScalarNode)]
            check_pairs([(key.value, value.value) for key, value in scalar_keys])
        sizes[id(node)] = 1 + sum(_measure_node(child, sizes, check_pairs) for child in children)
    return sizes[id(node)]
