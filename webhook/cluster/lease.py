"""Elects one replica through a Lease. It needs get, create and update on that Lease.

No write of one leader gives away room that the next has given to another, because:
1. The holder counts the Lease's time from before it sent its last renewal, and a rival from after
   it saw that renewal. No two machines' clocks are compared.
2. Each write through `fence` tells the API server to give it up before that time is over. Where
   writes or renewals are slow, the holder first takes the Lease for longer.
3. The Lease is freed early only when each of those writes has been answered, or is out of time.
4. Whoever wins it leads only once its watches have caught up with a later moment.

The limit: a write's time starts when it reaches the API server, and ends when it is handed to etcd.
The way there and the commit together have a tenth of `lease_seconds`.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Protocol

from webhook.cluster.api import WRITE_SECONDS, Api, ApiError, Object
from webhook.cluster.fencing import Fence, until

log = logging.getLogger(__name__)

_LEADING_SHARE = 0.7  # so that a term's last write has some time too
_MARGIN_SHARE = 0.1
_QUICK_WRITE_SHARE = 0.8
_READ_SECONDS = 3  # so that one dead connection doesn't cost the Lease
_RESIGN_SECONDS = 15  # inside the pod's grace period


class Watches(Protocol):
    @property
    def behind(self) -> bool: ...

    def hurry(self) -> None: ...

    def have_reached(self, moment: float) -> bool: ...


class Election:
    """After a leader dies, another has the Lease within `lease_seconds` plus `retry_seconds`.

    The default leaves a write the 10 s that one other webhook may take.
    """

    def __init__(
        self,
        api: Api,
        namespace: str,
        name: str,
        identity: str,
        *,
        lease_seconds: float = 13,
        retry_seconds: float = 1,
    ) -> None:
        self.identity = identity
        self.term = 0
        """Goes up whenever `is_leader` turns true. What was learnt in an older term is suspect."""
        self.last_led_at = time.time()
        """When the Lease was last renewed before this replica took it, by the holder's clock."""
        self.fence = Fence(
            lambda: self.term if self.is_leader else None,
            lambda: self._held_until - lease_seconds * _MARGIN_SHARE,
            usual_seconds=lease_seconds * _QUICK_WRITE_SHARE,
        )
        self._api = api.lane()
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._name = name
        self._lease_seconds = lease_seconds
        self._retry_seconds = retry_seconds
        self._held_until = self._leading_until = -math.inf
        self._held_since = math.inf  # with no break
        self._caught_up_at = -math.inf
        self._round_seconds = 0.0  # what the last read and write of the Lease took
        self._acquired: str | None = None
        self._seen: Object | None = None
        self._taken_until = -math.inf
        self._taken_for_seconds = 0.0
        self._resigned = False
        self._led_at = time.monotonic()
        self._writing = asyncio.Lock()

    @property
    def is_leader(self) -> bool:
        """Whether it is safe to schedule. It turns false by the clock alone."""
        return self._holds_lease and self._caught_up_at >= self._held_since

    @property
    def is_vacant(self) -> bool:
        return not self._holds_lease and time.monotonic() >= self._taken_until

    @property
    def leaderless_seconds(self) -> float:
        """How long ago some replica was last seen to renew the Lease, less any extra time."""
        return max(0, time.monotonic() - self._led_at)

    @property
    def _holds_lease(self) -> bool:
        return not self._resigned and time.monotonic() < self._leading_until

    async def run(self, watches: Watches) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_campaigning(watches))
            while True:
                await until(lambda: self._holds_lease and not watches.behind)
                await self._serve_term(watches)

    async def resign(self) -> None:
        """Stops leading for good, and frees the Lease so that nobody has to wait it out."""
        self._resigned = True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RESIGN_SECONDS), self._writing:
                    if self._acquired is not None:
                        await until(lambda: not self.fence.in_flight_seconds)
                        await self._free(await self._read())
        except ApiError as error:
            log.warning("can't hand over the Lease %s, so it will expire: %s", self._name, error)

    async def _serve_term(self, watches: Watches) -> None:
        held_since = self._held_since

        def is_over() -> bool:
            return watches.behind or not self._holds_lease or self._held_since != held_since

        # Its own last term is a predecessor like any other.
        await until(lambda: is_over() or not self.fence.in_flight_seconds)
        moment = time.monotonic()
        watches.hurry()
        await until(lambda: is_over() or watches.have_reached(moment))
        if not is_over():
            self.term += 1
            self._caught_up_at = moment
            log.info("leading as %s, in term %d", self.identity, self.term)
        await until(is_over)
        self._caught_up_at = -math.inf
        if watches.behind:
            log.warning("giving up the Lease %s until the watches have caught up", self._name)

    async def _keep_campaigning(self, watches: Watches) -> None:
        last_failure = None
        while True:
            started_at = time.monotonic()
            try:
                async with self._writing:
                    if not self._resigned:
                        await self._campaign(watches)
                last_failure = None
            except ApiError as error:
                if error.status not in (409, last_failure):  # 409 is a rival that came first.
                    log.warning("can't read or write the Lease %s: %s", self._name, error)
                last_failure = error.status
            self._round_seconds = min(time.monotonic() - started_at, WRITE_SECONDS)
            # A follower looks more often, as nothing is scheduled until it sees a free Lease.
            await asyncio.sleep(self._retry_seconds / (1 if self._holds_lease else 2))

    async def _campaign(self, watches: Watches) -> None:
        lease = await self._read()
        spec = lease["spec"] if lease else None
        self._observe(spec)
        ours = self._is_ours(spec) if spec is not None else self._holds_lease
        if spec and spec.get("renewTime") and not ours:
            self.last_led_at = datetime.fromisoformat(spec["renewTime"]).timestamp()
        if not ours:
            if self._holds_lease:
                log.warning("lost the Lease %s", self._name)
            self._leading_until, self._acquired = -math.inf, None
        if watches.behind:
            self._leading_until = -math.inf
            if not self.fence.in_flight_seconds:
                await self._free(lease)
        elif ours or time.monotonic() >= self._taken_until:
            await self._claim(
                lease, transitions=(spec or {}).get("leaseTransitions", 0) + (not ours)
            )

    async def _claim(self, lease: Object | None, transitions: int) -> None:
        self._acquired = self._acquired or _now()
        seconds = self._seconds_needed()
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(seconds),
            "acquireTime": self._acquired,
            "renewTime": _now(),
            "leaseTransitions": transitions,
        }
        sent_at = time.monotonic()
        held_until, leading_until = sent_at + seconds, sent_at + seconds * _LEADING_SHARE
        # A shorter claim may land even if its answer doesn't come.
        self._held_until = min(self._held_until, held_until)
        self._leading_until = min(self._leading_until, leading_until)
        await self._write(lease, claim)
        if not self._holds_lease:
            self._held_since = time.monotonic()
        self._held_until, self._leading_until = held_until, leading_until
        self._note_renewal(sent_at, seconds)

    def _seconds_needed(self) -> float:
        # A claim must last through its own way there, the next one's, and a write as slow.
        seconds = self._lease_seconds + int(3 * self._round_seconds)
        if self.fence.writes_are_slow:
            seconds += WRITE_SECONDS
        return max(seconds, self.fence.in_flight_seconds + self._lease_seconds * _MARGIN_SHARE)

    async def _free(self, lease: Object | None) -> None:
        if lease and self._is_ours(lease["spec"]):
            await self._write(lease, {**lease["spec"], "holderIdentity": ""})

    def _observe(self, spec: Object | None) -> None:
        if spec == self._seen:
            return
        self._seen = spec
        if spec is not None:  # The holder of a deleted Lease still has its time.
            duration = spec.get("leaseDurationSeconds") or self._lease_seconds
            self._taken_for_seconds = duration if spec.get("holderIdentity") else 0
            if spec.get("holderIdentity"):
                self._note_renewal(time.monotonic(), duration)
        self._taken_until = time.monotonic() + self._taken_for_seconds

    def _note_renewal(self, moment: float, seconds: float) -> None:
        self._led_at = moment + max(0, seconds - self._lease_seconds)

    def _is_ours(self, spec: Object) -> bool:
        # The name alone won't do: another process may have been given the same one.
        claim = (spec.get("holderIdentity"), spec.get("acquireTime"))
        return claim == (self.identity, self._acquired)

    async def _read(self) -> Object | None:
        api = self._api.lane(timeout_seconds=_READ_SECONDS + 2 * self._round_seconds)
        try:
            return {"spec": {}, **await api.get(f"{self._collection}/{self._name}")}
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def _write(self, lease: Object | None, spec: Object) -> None:
        """Fails with a 409 if anybody has written since `lease` was read."""
        if lease is None:
            new = {"metadata": {"name": self._name}, "spec": spec}
            await self._api.create(self._collection, new)
        else:
            await self._api.replace(f"{self._collection}/{self._name}", {**lease, "spec": spec})


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
