"""Uses the console over plain HTTP, as a browser without scripts would."""

import re

import requests
from bs4 import BeautifulSoup

from tests.stub.commands import run


def parsed(reply):
    return BeautifulSoup(reply.text, "html.parser")


def alert(reply):
    """What the page says went wrong, or asks."""
    found = parsed(reply).select_one("[role=alert]")
    return " ".join(found.text.split()) if found else ""


def filled_form(page, button="Save"):
    """The address and fields that a browser would send for the form with that button."""
    form = page.find("button", string=button).find_parent("form")
    fields = {}
    for control in form.select("[name]:not(button)"):
        is_unticked = control.get("type") in ("radio", "checkbox") and not control.has_attr("checked")
        if not (is_unticked or control.find_parent("template")):
            chosen = control.select_one("[selected]") or control.select_one("option") or control
            fields.setdefault(control["name"], []).append(chosen.get("value", chosen.text))
    return form["action"], fields


class Visitor(requests.Session):
    def __init__(self, world, user=None):
        super().__init__()
        self.trust_env, self.url, self.csrf = False, world.stub.address.console_url, ""
        if user:
            landing = super().request("GET", run(world.stub.data, "login", "--as", user).stdout.strip())
            self.csrf = re.search(r'name="csrf" value="(\w+)"', landing.text)[1]

    def request(self, method, url, **options):
        return super().request(method, self.url + url, **options)

    def send_form(self, path, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields})

    def page(self, path):
        reply = self.get(path)
        assert reply.status_code == 200, path
        return parsed(reply)

    def submit(self, page, button="Save", **changes):
        """`page` is a path, or a reply that holds the form."""
        action, fields = filled_form(self.page(page) if isinstance(page, str) else parsed(page), button)
        return self.post(action, data=fields | changes)

    def agree(self, question):
        """Ticks the boxes on a page that asks before it saves."""
        costs = [box["value"] for box in parsed(question).select("[name=confirmed]")]
        assert costs, alert(question)
        return self.submit(question, confirmed=costs)
