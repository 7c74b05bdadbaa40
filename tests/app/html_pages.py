"""A console page's links and forms, as a browser without scripts would find them."""

import html
import re
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.links = []
        self.forms = []
        """The action of each form that posts, and the fields that it would send untouched."""
        self.names = {}
        """By action, the names of all fields."""
        self._fields, self._open = {}, None
        self._names = set()
        self.feed(re.sub(r"<template.*?</template>", "", text, flags=re.DOTALL))

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        name = found.get("name")
        if tag in ("a", "img"):
            self.links.append(found.get("href") or found["src"])
        elif tag == "form":
            self._fields, self._names = {}, set()
            if found.get("method") == "post":
                self.forms.append((found["action"], self._fields))
                self.names[found["action"]] = self._names
        elif tag in ("select", "textarea"):
            self._open = name
        elif tag == "option" and ("selected" in found or self._open not in self._fields):
            self._fields[self._open] = found.get("value", "")
        elif tag == "input" and name:
            is_box = found.get("type") in ("checkbox", "radio")
            if "checked" in found or not is_box:
                self._fields[name] = found.get("value", "")
        if name:
            self._names.add(name)

    def handle_data(self, text):
        if self._open and self.lasttag == "textarea":
            self._fields[self._open] = text

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None


def message_of(reply):
    """The text of a page's error message."""
    [message] = re.findall(r'<div class="problem".*?</div>', reply.text, re.DOTALL)
    return html.unescape(re.sub(r"<[^>]+>", "", message))
