"""The queue, the holds, the moves that would help and the room that is kept, as tables."""

from xml.etree.ElementTree import Element

from webhook.scheduler.cache.controls import Action
from webhook.views import words
from webhook.views.pages.elements import (
    Addresses,
    add,
    add_listing,
    findable,
    finding,
    make_link,
    stamp,
)
from webhook.views.pages.work import domain_paths, words_for
from webhook.views.reading import View
from webhook.views.standings import workload_name

_STATES = {Action.HOLD: "on hold", Action.TOP: "put first"}


def add_waits(parent: Element, view: View, addresses: Addresses) -> None:
    """Each table that has a row."""
    if view.queue:
        _queue(parent, view, addresses)
    if view.controls:
        _controls(parent, view, addresses)
    if any(gang.move for gang in view.capacity.queue):
        _moves(parent, view)
    if view.capacity.kept_room:
        _kept_room(parent, view)


def _queue(parent: Element, view: View, addresses: Addresses) -> None:
    queue, paths = view.capacity.queue, domain_paths(view)
    work = {each.standing.key: each for each in view.work if each.standing}
    table = words.queue_table(queue)
    users = [work[gang.key].user if gang.key in work else "" for gang in view.queue]
    for row, user in zip(table, ["User", *users], strict=True) if any(users) else ():
        row.insert(1, user or "-")
    bodies = add_listing(parent, "Queue", words.queue_summary(queue), table)
    for body, gang in zip(bodies, view.queue, strict=True):
        title = str(gang.workload)
        findable(body, title, *(words_for(work[gang.key], paths) if gang.key in work else ()))
        make_link(body[0][0], addresses(gang.workload) or finding(title))
        add(add(body, "tr"), "td", "why", gang.message, colspan=str(len(table[0])))


def _controls(parent: Element, view: View, addresses: Addresses) -> None:
    names = [workload_name(each.namespace, each.spec.workload) for each in view.controls]
    rows = [
        [str(name), _STATES[each.spec.action], each.author, stamp(each.created)]
        for name, each in zip(names, view.controls, strict=True)
    ]
    table = [["Workload", "State", "By", "Since"], *rows]
    bodies = add_listing(parent, "Holds", "and work that was put first", table)
    users = {each.workload: each.user for each in view.work}
    for body, name, each in zip(bodies, names, view.controls, strict=True):
        findable(body, str(name), users.get(name), _STATES[each.spec.action], each.spec.user)
        make_link(body[0][0], addresses(name))
        if each.spec.reason:
            add(add(body, "tr"), "td", "why", each.spec.reason, colspan=str(len(table[0])))


def _moves(parent: Element, view: View) -> None:
    table = words.moves_table(view.capacity.queue)
    users = {each.title: each.user for each in view.work}
    bodies = add_listing(parent, "Moves", words.MOVES_SUMMARY, table)
    for body, (title, _, waiter, domain) in zip(bodies, table[1:], strict=True):
        findable(body, title, waiter, domain, users.get(title), users.get(waiter))
        make_link(body[0][0], finding(title))


def _kept_room(parent: Element, view: View) -> None:
    report, paths = view.capacity, domain_paths(view)
    users = {each.title: each.user for each in view.work}
    bodies = add_listing(parent, "Kept room", words.kept_summary(report), words.kept_table(report))
    for body, room in zip(bodies, report.kept_room, strict=True):
        title, domains = words.workload(room), (d for n in room.nodes for d in paths.get(n, ()))
        findable(body, title, users.get(title), *room.nodes, *domains)
        make_link(body[0][0], finding(title))
