"""The parts of the public surface that can be read without running anything."""

import dataclasses
import inspect
import json
import re
from enum import EnumType
from inspect import Parameter
from typing import get_args

import gymnasium
import pytest
import typer
from google.protobuf import descriptor_pb2
from gymnasium.envs.registration import load_env_creator

import schedd
import schedd.envs
from schedd.cli import app
from schedd.kube.objects import names
from schedd.policies import registry
from schedd.policies.capacity import registry as capacity_catalog
from schedd.policies.capacity.config import CapacityConfig
from schedd.report import export
from schedd.runtime import logs
from schedd.v1 import scheduler_pb2 as pb
from testbed.support import ROOT
from tests import surface


def signature(name, function):
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
        and not parameter.name.startswith("_")
        and parameter.kind is not Parameter.VAR_KEYWORD
    ]
    required = [parameter.name for parameter in parameters if parameter.default is Parameter.empty]
    yield f"{name} needs only ({', '.join(required)})"
    for place, parameter in enumerate(parameters):
        by_place = "" if parameter.kind is Parameter.KEYWORD_ONLY else f" at {place}"
        yield f"{name} takes {parameter.name}{by_place}"


def python():
    for name in schedd.__all__:
        exported = getattr(schedd, name)
        if issubclass(exported, Exception):
            yield f"schedd.{name} is a {exported.__base__.__name__}"
            continue
        if exported is not schedd.Session:  # Only `Client.session` makes one.
            yield from signature(f"schedd.{name}", exported)
        if dataclasses.is_dataclass(exported):
            fields = [field.name for field in dataclasses.fields(exported)]
            yield from (f"schedd.{name} has {field}" for field in fields if field[0] != "_")
        for method, function in inspect.getmembers(exported, inspect.isfunction):
            if method == "__enter__":
                yield f"schedd.{name} is a context manager"
            elif not method.startswith("_"):
                yield from signature(f"schedd.{name}.{method}", function)
    for name, spec in gymnasium.registry.items():
        if spec.namespace == "schedd":
            make = spec.entry_point
            yield from signature(name, make if callable(make) else load_env_creator(make))
    passed_on = ["nodes_per_action", *(field.name for field in dataclasses.fields(CapacityConfig))]
    yield from (f"schedd/Capacity-v0 takes {name}" for name in passed_on)


def flags(name="schedd", command=None):
    command = command or typer.main.get_command(app)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", subcommand)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each.param_type_name == "option"]
    required = [each.opts[0] for each in [*arguments, *options] if each.required]
    yield f"{name} needs only ({', '.join(required)})"
    for place, argument in enumerate(arguments):
        yield f"{name} takes an argument at {place}"
        yield from (f"{name} takes {choice} at {place}" for choice in choices_of(argument))
        if argument.nargs < 0:
            yield f"{name} takes more arguments after {place}"
    for option in options:
        for flag in [*option.opts, *option.secondary_opts]:
            yield f"{name} {flag}" + ("" if option.is_flag else " VALUE")
            yield from (f"{name} {flag} {choice}" for choice in choices_of(option))
            if option.multiple:
                yield f"{name} {flag} repeats"
            if option.envvar:
                yield f"{name} {flag} from ${option.envvar}"


def choices_of(parameter):
    annotation = parameter.type_descriptor.annotation
    enums = [kind for kind in (annotation, *get_args(annotation)) if isinstance(kind, EnumType)]
    return [choice.value for enum in enums for choice in enum]


def proto():
    file = descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    yield f"package {file.package}, in Java {file.options.java_package}"
    for service in file.service:
        for call in service.method:
            yield f"rpc {service.name}.{call.name}({call.input_type}) {call.output_type}"
    for enum in file.enum_type:
        yield from (f"enum {enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in file.message_type:
        yield from proto_fields(message.name, message)


def proto_fields(name, message):
    yield f"message {name}"
    for field in message.field:
        kind = field.type_name or field.Type.Name(field.type).removeprefix("TYPE_").lower()
        repeated = "repeated " if field.label == field.LABEL_REPEATED else ""
        in_oneof = field.HasField("oneof_index")
        oneof = f" in {message.oneof_decl[field.oneof_index].name}" if in_oneof else ""
        yield f"message {name}.{field.name} = {field.number}: {repeated}{kind}{oneof}"
    for nested in message.nested_type:
        yield from proto_fields(f"{name}.{nested.name}", nested)


def chart(name="values", schema=None):
    schema = schema or json.loads((ROOT / "helm/schedd/values.schema.json").read_text())
    kinds = schema.get("type", [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        yield f"{name} takes {kind}"
    yield from (f"{name} takes {json.dumps(choice)}" for choice in schema.get("enum", ()))
    for key, value in schema.get("properties", {}).items():
        yield from chart(f"{name}.{key}", value)
    if isinstance(schema.get("additionalProperties"), dict):
        yield from chart(f"{name}.*", schema["additionalProperties"])
    if schema.get("items"):
        yield from chart(f"{name}[]", schema["items"])


def other_names():
    yield from (f"policy {name}" for name in registry.NAMES)
    yield from (f"capacity policy {name}" for name in capacity_catalog.NAMES)
    yield from (f"log key {name}" for name in logs.FIELDS)
    yield from (f"csv column {name} at {place}" for place, name in enumerate(export.COLUMNS))
    alerts = (ROOT / "helm/schedd/files/alerts.yaml").read_text()
    yield from (f"alert {name}" for name in re.findall(r"alert: (\w+)", alerts))
    for name in vars(names).values():
        if isinstance(name, str) and name.startswith("schedd.io/"):
            yield f"kubernetes {name}"
    for source in ROOT.glob("spark/src/main/**/*.java"):
        java = source.read_text()
        yield from (
            f"spark setting {name}" for name in re.findall(r'"(spark\.schedd\.[\w.]+)"', java)
        )
        yield from (f"spark label {name}" for name in re.findall(r'lookUp\(\w+, "(\w+)"', java))
        if "implements SparkPlugin" in java:
            yield f"spark plugin {re.search(r'package (.*);', java)[1]}.{source.stem}"


@pytest.mark.parametrize("part", [python, flags, proto, chart, other_names])
def test_the_declared_surface_is_kept(part):
    surface.assert_kept(part.__name__, part())


def test_recording_the_surface_cannot_hide_a_break(tmp_path, monkeypatch):
    monkeypatch.setattr(surface, "RELEASED", tmp_path)
    monkeypatch.setenv("RECORD_SURFACE", "1")
    surface.assert_kept("part", signature("f", lambda a, b=1: None))
    surface.assert_kept("part", signature("f", lambda a, b=1, c=2: None))

    for broken in (lambda a, b=1: None, lambda a, c=2, b=1: None, lambda a, b, c=2: None):
        with pytest.raises(AssertionError, match="rely on"):
            surface.assert_kept("part", signature("f", broken))
