"""What a gang's share has to do with its wait."""

from webhook.scheduler.diagnosis.model import Diagnosis, stuck, waits
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.shares.standing import Tier
from webhook.scheduler.shares.teams import Teams
from webhook.wording import counted


def over_its_limit(teams: Teams, gang: GangInfo) -> Diagnosis | None:
    if teams.waits_for_pods_to_end(gang):
        return waits("Its share is at its limit until the share's terminating pods have gone.")
    if teams.tier(gang) is not Tier.OVER_LIMIT:
        return None
    roomiest = max(teams.positions(gang), key=lambda each: each.allotment.limit)
    share, limit, needed = roomiest.allotment.share, roomiest.allotment.limit, teams.needed(gang)
    needs = f"It needs {counted(needed, 'accelerator')}, and its share {share}"
    if needed > limit:
        return stuck(f"{needs} has a limit of {limit}. Raise the limit, or shrink the workload.")
    return waits(
        f"{needs} uses {roomiest.used} of its limit of {limit}. It waits for the share's other "
        "work to end."
    )


def standing(teams: Teams, gang: GangInfo) -> str:
    """For a gang that has no room."""
    if not ((positions := teams.positions(gang)) and (needed := teams.needed(gang))):
        return ""
    best = positions[0]
    share, owned = best.allotment.share, best.allotment.owned
    if not share:
        return "it is in no share, so it can only borrow idle accelerators"
    if best.tier is Tier.WITHIN:
        return f"it is within its share {share}, but no borrowed work can be stopped to make room"
    return (
        f"it needs {counted(needed, 'accelerator')} and its share {share} uses {best.used} of the "
        f"{owned} that it owns, so it can only borrow idle ones"
    )
