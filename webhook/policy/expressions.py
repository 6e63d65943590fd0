"""CEL in policy files, and the variables that it may use."""

from typing import Annotated, Any

from pydantic import PlainValidator

from webhook.cel import CelError, Expression, compile_expression

VARIABLES: dict[str, tuple[str, ...] | None] = {
    "object": None,
    "oldObject": None,
    "namespaceObject": None,
    "request": ("operation", "namespace", "name", "kind", "userInfo", "dryRun"),
    "workload": ("kind", "name", "pods", "gangs", "accelerators", "families", "roles"),
    "fleet": ("known", "largestGang", "freeAccelerators"),
}


def _compile(source: Any) -> Expression:
    if isinstance(source, bool):  # YAML reads a bare `true` as one
        source = str(source).lower()
    if not isinstance(source, str):
        raise ValueError("should be a CEL expression")
    try:
        return compile_expression(source, VARIABLES)
    except CelError as error:
        raise ValueError(str(error)) from error


Cel = Annotated[Expression, PlainValidator(_compile, json_schema_input_type=str | bool)]
