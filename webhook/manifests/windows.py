"""MaintenanceWindows that do nothing, which is seldom what their authors meant."""

from collections.abc import Iterator

from webhook.admission.context import Context
from webhook.admission.findings import warning
from webhook.manifests.report import Located, Result


def idle_windows(context: Context) -> Iterator[Result]:
    table = context.fleet.table if context.fleet else None
    for window in context.policies.windows:
        document, found = context.policies.window_documents[window.name], []
        if window.schedule and not window.schedule.occurrence(context.clock()):
            message = f"It began at {window.schedule.start:%Y-%m-%d %H:%M %Z}, and is over."
            line = document.line_of(("spec", "start"))
            found.append(Located(warning("window-past", message), line))
        elif table and not (table.labels.selecting(window.nodes) & table.present).any():
            line = document.line_of(("spec", "nodeSelector"))
            found.append(Located(warning("window-nodes", "No node matches its selector."), line))
        if found:
            yield Result(document.source, window.kind, window.name, findings=tuple(found))
