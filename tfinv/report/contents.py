"""The table of contents. Templates make their headings through it, so it cannot go stale."""

from dataclasses import dataclass, field

from markupsafe import Markup


@dataclass
class Contents:
    titles: list[str] = field(default_factory=list)

    def heading(self, title: str, kind: str = "") -> Markup:
        self.titles.append(title)
        return Markup('<h2 id="part-{}" class="{}">{}</h2>').format(len(self.titles), kind, title)


def unlisted_heading(title: str) -> Markup:
    """For the parts of one experiment among several, of which the contents list only the name."""
    return Markup("<h3 class=part>{}</h3>").format(title)
