"""IAM conditions, evaluated by the CEL runtime with the functions that IAM allows."""

import re
from functools import cache

from cel_expr_python import cel

from .failures import Failure

_MOST_OPERATORS = 12


def _extract(name, template):
    prefix, suffix = re.fullmatch(r"(.*)\{\w+\}(.*)", template).groups()
    if prefix not in name:
        return ""
    rest = name[name.index(prefix) + len(prefix) :]
    if not suffix:
        return rest
    return rest[: rest.index(suffix)] if suffix in rest else ""


_STRING = cel.Type.STRING
_EXTRACT = cel.Overload("extract", return_type=_STRING, parameters=[_STRING, _STRING], is_member=True, impl=_extract)
_ENVIRONMENT = cel.NewEnv(
    config=cel.NewEnvConfigFromYaml("stdlib: {exclude_functions: [{name: contains}, {name: matches}]}"),
    variables={"resource.name": _STRING},
    extensions=[cel.CelExtension("iam", [cel.FunctionDecl("extract", [_EXTRACT])])],
)


@cache
def compiled(expression):
    if len(re.findall(r"&&|\|\||!(?!=)", re.sub(r'"[^"]*"', "", expression))) > _MOST_OPERATORS:
        raise Failure("INVALID_ARGUMENT", "The condition has too many logical operators.")
    try:
        return _ENVIRONMENT.compile(expression)
    except RuntimeError as error:
        raise Failure("INVALID_ARGUMENT", f"Condition expression compilation failed: {error}") from error


def grants(expression, resource_name):
    # An evaluation error comes back as a string, which is truthy.
    return compiled(expression).eval(data={"resource.name": resource_name}).value() is True
