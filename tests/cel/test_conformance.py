"""The CEL specification's own cases."""

import base64
import json

from tests.reference import reference
from webhook.cel import CelError, compile_expression
from webhook.cel.values import Type, type_name

RESERVED = (
    "as break const continue else for function if import let loop package namespace return var"
    " void while"
)
DEPARTURES = {
    "An unknown name is refused at load, even where `|| true` would hide it": {
        "basic/variables/unbound_is_runtime_error",
        "basic/functions/unbound_is_runtime_error",
        *(f"parse/receiver_function_names/{word}" for word in RESERVED.split()),
    },
    "An optional chain through null gives none, as it does in Kubernetes": {
        "optionals/optionals/map_null_entry_no_such_key",
    },
}


def tagged(value):
    """A result in the form that the cases use."""
    match value:
        case None:
            return {"null": None}
        case float():
            return {"double": repr(value)}
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case Type():
            return {"type": value.name}
        case list():
            return {"list": [tagged(item) for item in value]}
        case dict():
            return {"map": [[tagged(key), tagged(item)] for key, item in value.items()]}
    return {type_name(value): value}


def in_order(value):
    if "map" in value:
        return {"map": sorted(([key, in_order(item)] for key, item in value["map"]), key=str)}
    return value


def passes(case):
    try:
        result = compile_expression(case["expr"], {}).evaluate({})
    except CelError as error:
        return "error" in case and "could not be evaluated" not in str(error)
    return "value" in case and in_order(tagged(result)) == in_order(case["value"])


def test_every_case_passes_but_the_listed_departures():
    lines = reference("cel-spec/cases.jsonl").read_bytes().splitlines()
    cases = [json.loads(line) for line in lines]

    failed = [case["name"] for case in cases if not passes(case)]

    assert sorted(failed) == sorted(set().union(*DEPARTURES.values()))
    assert (len(cases) - len(failed), len(cases)) == (1183, 1203)
