"""Lets a command take its flags in groups, each a dataclass and a panel of its help."""

import copy
import functools
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args


def with_panels(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter that is a dataclass stands for its fields. Its TITLE heads them in the help."""
    panels: dict[str, Any] = {}
    flags: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            panel = panels[name] = parameter.annotation
            flags += [_flag(field, panels[name].TITLE) for field in fields(panel)]
        else:
            flags.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def flattened(**values: Any) -> None:
        groups = {
            name: panel(**{field.name: values.pop(field.name) for field in fields(panel)})
            for name, panel in panels.items()
        }
        command(**values, **groups)

    vars(flattened)["__signature__"] = Signature(flags)
    flattened.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return flattened


def _flag(field: Field[Any], title: str) -> Parameter:
    kind, shared = get_args(field.type)
    option = copy.copy(shared)
    option.rich_help_panel = title
    annotation = Annotated[kind, option]  # type: ignore[valid-type]
    return Parameter(
        field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
    )
