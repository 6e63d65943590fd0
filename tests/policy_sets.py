"""Policies that are given as objects, loaded as a folder of them would be."""

import json
import tempfile
from functools import cache
from pathlib import Path

from tests.builders import Json
from webhook.policy.loading import load_policies
from webhook.policy.policy_set import PolicySet


def loaded(*documents: Json) -> PolicySet:
    return _loaded(json.dumps(documents))


@cache
def _loaded(text: str) -> PolicySet:
    with tempfile.TemporaryDirectory() as folder:
        for index, document in enumerate(json.loads(text)):
            Path(folder, f"{index}.yaml").write_text(json.dumps(document))
        return load_policies(Path(folder) if text != "[]" else None)
