"""The `closeranks` command, with those of its waits shortened that a test can't sit out."""

import json
import sys


def command(**seconds: float) -> tuple[str, ...]:
    """Each keyword names a timing in webhook/scheduler/config.py."""
    usual = {"STUCK_SECONDS": 1, "UNREACHABLE_SECONDS": 3}
    return (sys.executable, "-P", __file__, json.dumps(usual | seconds))


COMMAND = command()

if __name__ == "__main__":
    from webhook.cli.main import main
    from webhook.cluster.reflector import Reflector
    from webhook.controllers.certificates import SelfIssuedCertificates
    from webhook.scheduler import config

    for constant, seconds in json.loads(sys.argv.pop(1)).items():
        assert hasattr(config, constant), constant
        setattr(config, constant, seconds)

    for part, waits in (
        (Reflector, {"stale_after_seconds": 9}),
        (SelfIssuedCertificates, {"check_seconds": 0.3, "settle_seconds": 2}),
    ):
        defaults = part.__init__.__kwdefaults__
        assert defaults and waits.keys() <= defaults.keys()
        defaults.update(waits)
    main()
