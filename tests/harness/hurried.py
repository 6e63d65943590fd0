"""The `closeranks` command, with those of its waits shortened that a test can't sit out."""

import sys

COMMAND = (sys.executable, "-P", __file__)

if __name__ == "__main__":
    from webhook.scheduler import deadlines

    # Before the modules that import them by name.
    deadlines.STUCK_SECONDS, deadlines.UNREACHABLE_SECONDS = 1.0, 3.0

    from webhook.cli.main import main
    from webhook.cluster.reflector import Reflector
    from webhook.controllers.certificates import SelfIssuedCertificates

    for part, waits in (
        (Reflector, {"stale_after_seconds": 9}),
        (SelfIssuedCertificates, {"check_seconds": 0.3, "settle_seconds": 2}),
    ):
        defaults = part.__init__.__kwdefaults__
        assert defaults and waits.keys() <= defaults.keys()
        defaults.update(waits)
    main()
