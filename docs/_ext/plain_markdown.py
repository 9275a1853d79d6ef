"""Lets the pages be plain Markdown, which reads as well in the repository as on the site.

The sidebar is made from the links in `index.md`, and a public name in backticks becomes a link to
its page.
"""

import re

from docutils import nodes
from sphinx import addnodes

_NAME = re.compile(r"(?:sm\.|streammetrics\.)?([A-Za-z][\w.]*)(\(.*\))?", re.DOTALL)
_PLACES = ("", "losses.", "integrations.", "testing.", "display.")
# Under these column titles, a name is another library's, though we may have it too.
_OTHER_LIBRARY = re.compile("There|Keras$|torchmetrics|sklearn|scikit-learn")


def add_sidebar(app, docname, source):
    """Each section of the index becomes a section of the sidebar, with the pages in its table."""
    if docname != "index":
        return
    sections = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", source[0], re.MULTILINE)
    trees = {
        title: [
            f"{text} <{page}>"
            for text, page in re.findall(r"^\| \[(.*?)\]\((.*?)\.md\)", body, re.MULTILINE)
        ]
        for title, body in sections
    }
    trees["API"] = app.api_sections
    for title, entries in trees.items():
        if entries:
            lines = ["```{toctree}", ":hidden:", f":caption: {title}", "", *entries, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def offer_outside_pages(app, docname, source):
    """A Markdown file outside `docs/` is no page of the site, so its link becomes a download."""
    link = r"\[([^]]+)\]\((\.\./[^)#]+\.md)[^)]*\)"
    source[0] = re.sub(link, lambda x: f"{{download}}`{x[1].replace('`', '')} <{x[2]}>`", source[0])


def link_names(app, doctree):
    # A metric and a loss may share a name. Among the losses it means the loss.
    is_about_loss = app.env.docname.startswith("api/loss")
    places = ("losses.", *_PLACES) if is_about_loss else _PLACES
    for literal in list(doctree.findall(nodes.literal)):
        name = _NAME.fullmatch(literal.astext())
        if name is None or not _may_be_linked(literal):
            continue
        candidates = (f"streammetrics.{place}{name[1]}" for place in places)
        target = next((x for x in candidates if x in app.api_pages), None)
        if target and app.api_pages[target] != app.env.docname:
            link = addnodes.pending_xref(
                refdomain="py", reftype="obj", reftarget=target, refdoc=app.env.docname
            )
            literal.replace_self(link)
            link += literal


def _may_be_linked(node):
    while node := node.parent:
        if isinstance(node, nodes.title | nodes.reference | addnodes.pending_xref):
            return False
        if isinstance(node, nodes.entry) and _OTHER_LIBRARY.match(_column_title(node)):
            return False
    return True


def _column_title(cell):
    first_row = next(cell.parent.parent.parent.findall(nodes.row))
    return first_row[cell.parent.index(cell)].astext()


def setup(app):
    app.connect("source-read", add_sidebar)
    app.connect("source-read", offer_outside_pages)
    app.connect("doctree-read", link_names)
    return {"parallel_read_safe": True}
