"""The cluster's namespaces, and which of them closeranks is enabled in."""

from collections.abc import Callable

from webhook.cluster.api import Api, Object
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.workloads.objects import labels, sequence
from webhook.workloads.selectors import Selector, label_selector, matches

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class Namespaces:
    """A namespace is enabled if the API server sends us its objects. The webhook configuration
    says which those are, however it was installed or edited."""

    def __init__(self, api: Api, configuration: str, on_change: Callable[[str], None]) -> None:
        self.objects: dict[str, Object] = {}
        self._selectors: frozenset[Selector] = frozenset({()})
        self._on_change = on_change
        self.reflector = Reflector(api, "/api/v1/namespaces", DictStore(_typed, self._changed))
        self.configuration = Reflector(
            api,
            _CONFIGURATIONS,
            DictStore(_selectors, self._configuration_changed),
            params={"fieldSelector": f"metadata.name={configuration}"},
        )

    def is_enabled(self, name: str) -> bool:
        """True until both have been seen, since letting a gang go can't be undone."""
        namespace = self.objects.get(name)
        return namespace is None or any(matches(s, labels(namespace)) for s in self._selectors)

    def _changed(self, key: Key, old: Object | None, new: Object | None) -> None:
        if new is None:
            self.objects.pop(key[1], None)
        else:
            self.objects[key[1]] = new
            self._on_change(key[1])

    def _configuration_changed(
        self, key: Key, old: frozenset[Selector] | None, new: frozenset[Selector] | None
    ) -> None:
        if new:  # one that is deleted, as in a reinstall, changes nothing for gangs that wait
            self._selectors = new
            for name in self.objects:
                self._on_change(name)


def _typed(namespace: Object) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", **namespace}


def _selectors(configuration: Object) -> frozenset[Selector]:
    webhooks = sequence(configuration, "webhooks")
    return frozenset(label_selector(each.get("namespaceSelector")) for each in webhooks)
