"""Where a source's content comes from: a file, a ConfigMap or the cluster's HyperNodes."""

import asyncio
import base64
from typing import Protocol

from webhook.cluster.api import Api, Object
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore
from webhook.controllers.topology.snapshot import Content
from webhook.documents import read_bytes, refuse_special_file
from webhook.errors import InputError
from webhook.policy.topology import ConfigMapKey, HyperNodeSource, TextSource
from webhook.topology import hypernodes
from webhook.topology.names import listed
from webhook.topology.tree import NodeLabels
from webhook.workloads.objects import labels, mapping, name_of
from webhook.workloads.selectors import matches


class Feed(Protocol):
    name: str  # what messages call it

    async def read(self, nodes: NodeLabels) -> Content | None:
        """None until the first answer has come. Raises InputError if it can't be read."""

    def reference(self) -> Object | None:
        """The object that Events about it belong under, if there is one."""

    async def close(self) -> None: ...


def open_feed(api: Api, namespace: str, source: TextSource | HyperNodeSource) -> Feed:
    if isinstance(source, HyperNodeSource):
        return _HyperNodes(api, source)
    if source.config_map:
        return _ConfigMap(api, namespace, source.config_map)
    return _File(str(source.file))


class _File:
    def __init__(self, path: str) -> None:
        self.name = path

    async def read(self, nodes: NodeLabels) -> Content | None:
        await asyncio.to_thread(refuse_special_file, self.name)
        return await asyncio.to_thread(read_bytes, self.name)

    def reference(self) -> Object | None:
        return None

    async def close(self) -> None:
        pass


class _Watched:
    def __init__(self, name: str, api: Api, path: str, **params: str) -> None:
        self.name = name
        self._store: DictStore[Object] = DictStore(lambda obj: obj)
        self._reflector = Reflector(api, path, self._store, params=params)
        self._task = asyncio.create_task(self._reflector.run(), name=f"watch {name}")

    def reference(self) -> Object | None:
        return None

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def _objects(self) -> list[Object] | None:
        reflector = self._reflector
        if not reflector.synced and not reflector.error:
            return None
        if reflector.stale:
            cause = reflector.error or "the API server is silent"
            raise InputError(f"can't be read: {cause}", source=self.name)
        return [obj for _, obj in sorted(self._store.objects.items())]


class _ConfigMap(_Watched):
    def __init__(self, api: Api, namespace: str, place: ConfigMapKey) -> None:
        name, path = f"ConfigMap {namespace}/{place.name}", f"/api/v1/namespaces/{namespace}"
        super().__init__(
            name, api, f"{path}/configmaps", fieldSelector=f"metadata.name={place.name}"
        )
        self._key = place.key

    async def read(self, nodes: NodeLabels) -> Content | None:
        found = self._objects()
        if found is None:
            return None
        if not found:
            raise InputError("does not exist", source=self.name)
        # kubectl puts a file that is not UTF-8 under binaryData.
        text, binary = mapping(found[0], "data"), mapping(found[0], "binaryData")
        present = [*text, *binary]
        key = self._key or (present[0] if len(present) == 1 else None)
        if key is None or key not in present:
            wanted = f"has no key {key!r}" if key else "needs a `key` to be chosen"
            raise InputError(f"{wanted}; it has {listed(present) or 'none'}", source=self.name)
        return str(text[key]).encode() if key in text else base64.b64decode(binary[key])

    def reference(self) -> Object | None:
        found = next(iter(self._store.objects.values()), None)
        return found and {"apiVersion": "v1", "kind": "ConfigMap", **found["metadata"]}


class _HyperNodes(_Watched):
    def __init__(self, api: Api, source: HyperNodeSource) -> None:
        super().__init__("HyperNodes", api, f"/apis/{hypernodes.API_VERSION}/hypernodes")
        self._selector = source.selector.selector()

    async def read(self, nodes: NodeLabels) -> Content | None:
        found = self._objects()
        if found is None:
            return None
        # Without the status, whose changes are no reason to read them all again.
        chosen = [
            {"metadata": {"name": name_of(obj)}, "spec": obj.get("spec")}
            for obj in found
            if matches(self._selector, labels(obj))
        ]
        return chosen, nodes
