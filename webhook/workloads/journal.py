"""The record of our edits, kept on the object so that they can be undone or made again.

Each pod template has its own journal, and so has the workload. Users can write these annotations
too: nothing in one is trusted, and no content makes these functions fail.
"""

from collections.abc import Callable, Container
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from webhook import keys
from webhook.workloads.affinity import NODE_TERMS
from webhook.workloads.draft import Draft
from webhook.workloads.objects import Json, Path, dig, mapping, sequence
from webhook.workloads.selectors import Requirement
from webhook.workloads.workload import Role

ANNOTATION: Path = ("metadata", "annotations", keys.INJECTED)
_LONGEST_PATH = 16
_MOST_EDITS = 512
_HOLDING_LISTS = (("spec", "affinity"), ("spec", "tolerations"))


class Edit(msgspec.Struct, frozen=True, omit_defaults=True):
    """`set` a field, `add` to a list, or `require` an expression in every node selector term.

    `start` sets a field that others will change: it can be undone, but is never made again.
    """

    op: Literal["set", "start", "add", "require"]
    value: Any
    path: tuple[str | int, ...] = ()
    was: Any = None  # for `require`, the terms that had the expression already

    @property
    def is_sound(self) -> bool:
        """We never edit what an object is, or who owns it."""
        if self.op == "require":
            return self.was is None or isinstance(self.was, list)
        ours = self.path[:2] in (("metadata", "labels"), ("metadata", "annotations"))
        return (ours or self.path[:1] == ("spec",)) and 1 < len(self.path) <= _LONGEST_PATH

    def apply(self, draft: Draft, scope: Path) -> None:
        """Does nothing where the edit is in place already, or the user has since set the field."""
        path = scope + self.path
        if self.op == "require":
            _require(draft, scope, self.value)
        elif self.op == "add":
            _append(draft, path, self.value)
        elif self.op == "set" and draft.get(path) in (None, self.was):
            draft.put(path, self.value)

    def undo(self, draft: Draft, scope: Path) -> None:
        path = scope + self.path
        if self.op == "require":
            for index in reversed(range(len(sequence(draft.get(scope + NODE_TERMS))))):
                if index not in (self.was or ()):
                    _withdraw(draft, (*scope, *NODE_TERMS, index, "matchExpressions"), self.value)
        elif self.op == "add":
            _withdraw(draft, path, self.value)
        elif draft.get(path) == self.value:
            if self.was is None:
                draft.remove(path)
            else:
                draft.put(path, self.was)


class Journal(msgspec.Struct, frozen=True):
    version: Literal[1] = 1
    inputs: str = ""  # a digest of what the decision rested on; empty if it was only a guess
    edits: tuple[Edit, ...] = ()

    @classmethod
    def read(cls, holder: Json) -> "Journal | None":
        text = dig(holder, *ANNOTATION)
        if not isinstance(text, str):
            return None
        try:
            journal = msgspec.json.decode(text, type=cls)
        except (ValueError, RecursionError):
            return None
        sound = len(journal.edits) <= _MOST_EDITS and all(e.is_sound for e in journal.edits)
        return journal if sound else None

    def apply(self, draft: Draft, scope: Path) -> None:
        for edit in self.edits:
            edit.apply(draft, scope)
        draft.put(scope + ANNOTATION, msgspec.json.encode(self).decode())

    def revise(self, draft: Draft, paths: Container[Path], value: Any) -> None:
        """Gives a new value to those of the workload's fields that still hold ours."""
        edits = list(self.edits)
        for index, edit in enumerate(edits):
            if edit.path in paths and draft.get(edit.path) == edit.value:
                draft.put(edit.path, value)
                edits[index] = replace(edit, value=value)
        draft.put(ANNOTATION, msgspec.json.encode(replace(self, edits=tuple(edits))).decode())

    def undo(self, draft: Draft, scope: Path) -> None:
        draft.remove(scope + ANNOTATION)
        for edit in reversed(self.edits):
            edit.undo(draft, scope)


def rewrite_edits(draft: Draft, change: Callable[[Edit], Edit | None]) -> None:
    """Puts what `change` returns in the place of each edit in the object's own journal."""
    if (journal := Journal.read(draft.object)) is None:
        return
    changed = [change(edit) for edit in journal.edits]
    for old, new in zip(journal.edits, changed, strict=True):
        if new != old:
            old.undo(draft, ())
            if new:
                new.apply(draft, ())
    if (edits := tuple(filter(None, changed))) != journal.edits:
        draft.put(ANNOTATION, msgspec.json.encode(replace(journal, edits=edits)).decode())


class Editor:
    """Edits a workload and keeps its journals. A role of None stands for the workload itself."""

    def __init__(self, obj: Json) -> None:
        self.draft = Draft(obj)
        self._edits: dict[Path, list[Edit]] = {}

    @property
    def edited(self) -> bool:
        return bool(self._edits)

    def set(self, role: Role | None, path: Path, value: Any) -> None:
        scope = self._scope(role, path)
        if (was := self.draft.put(scope + path, value)) != value:
            self._record(scope, Edit("set", value, path, was))

    def start(self, path: Path, value: Any) -> None:
        if (was := self.draft.put(path, value)) != value:
            self._record((), Edit("start", value, path, was))

    def default(self, role: Role | None, path: Path, value: Any) -> None:
        """Sets a field unless the user has."""
        if self.draft.get(self._scope(role, path) + path) is None:
            self.set(role, path, value)

    def label(self, role: Role | None, key: str, value: str) -> None:
        self.default(role, ("metadata", "labels", key), value)

    def annotate(self, role: Role | None, key: str, value: str) -> None:
        self.default(role, ("metadata", "annotations", key), value)

    def add(self, role: Role | None, path: Path, value: Json) -> None:
        scope = self._scope(role, path)
        if _append(self.draft, scope + path, value):
            self._record(scope, Edit("add", value, path))

    def require(self, role: Role, requirement: Requirement) -> None:
        scope = self._scope(role, NODE_TERMS)
        expression = requirement.expression()
        terms = sequence(self.draft.get(scope + NODE_TERMS))
        written = [
            _position(sequence(t, "matchExpressions"), expression) is not None for t in terms
        ]
        if not written or not all(written):
            _require(self.draft, scope, expression)
            theirs = [index for index, has_it in enumerate(written) if has_it]
            self._record(scope, Edit("require", expression, was=theirs or None))

    def finish(self, inputs: str) -> Json:
        for scope, edits in self._edits.items():
            journal = Journal(inputs=inputs, edits=tuple(edits))
            self.draft.put(scope + ANNOTATION, msgspec.json.encode(journal).decode())
        return self.draft.object

    def _record(self, scope: Path, edit: Edit) -> None:
        self._edits.setdefault(scope, []).append(edit)

    def _scope(self, role: Role | None, path: Path) -> Path:
        """Where the template is, ready for an edit at `path`."""
        if role is None:
            return ()
        if role.scaffold is None:
            return role.path
        scope, field = make_room(self.draft, role), path[:2]
        # A patch's lists replace those that it patches, so it has to repeat them.
        inherited = role.scaffold and field in _HOLDING_LISTS and dig(role.spec, *field[1:])
        if inherited and self.draft.get(scope + field) is None:
            self.draft.put(scope + field, inherited)
            self._record(scope, Edit("set", inherited, field))
        return scope


def make_room(draft: Draft, role: Role) -> Path:
    """The path of a role's template, with the list entry that leads to it created if need be."""
    if role.scaffold is not None and draft.get(entry := _entry(role)) is None:
        _append(draft, entry[:-1], role.scaffold)
    return role.path


def clear_room(draft: Draft, role: Role) -> None:
    """Removes what `make_room` created, if it is empty again."""
    if role.scaffold is not None:
        _withdraw(draft, _entry(role)[:-1], role.scaffold)


def _entry(role: Role) -> Path:
    return role.path[: next(n for n, step in enumerate(role.path, 1) if isinstance(step, int))]


def _position(entries: list[Any], value: Any) -> int | None:
    """An entry is still ours after the API server or an operator has added fields to it."""
    for index, entry in enumerate(entries):
        if entry == value or (isinstance(value, dict) and value.items() <= mapping(entry).items()):
            return index
    return None


def _append(draft: Draft, path: Path, value: Any) -> bool:
    entries = sequence(draft.object, *path)
    if entries and _position(entries, value) is not None:
        return False
    draft.put(path, [*entries, value])
    return True


def _withdraw(draft: Draft, path: Path, value: Any) -> None:
    if (index := _position(sequence(draft.get(path)), value)) is not None:
        draft.remove((*path, index))


def _require(draft: Draft, scope: Path, expression: Any) -> None:
    path = scope + NODE_TERMS
    terms = sequence(draft.get(path))
    if not terms:
        draft.put(path, [{"matchExpressions": [expression]}])
    # Terms are ORed, so each needs it. An empty term matches no node, and must stay so.
    for index, term in enumerate(map(mapping, terms)):
        if term.get("matchExpressions") or term.get("matchFields"):
            _append(draft, (*path, index, "matchExpressions"), expression)
