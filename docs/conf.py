"""The site. Build it with `python -m sphinx -W docs docs/_build`."""

import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path[:0] = [str(DOCS.parent), str(DOCS / "_ext")]

import streammetrics  # noqa: E402

project = "streammetrics"
release = streammetrics.__version__

extensions = ["myst_parser", "sphinx.ext.napoleon", "api_pages", "plain_markdown"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
default_role = "literal"
smartquotes_action = "D"  # Dashes only, so that quotes around strings stay straight.
toc_object_entries_show_parents = "hide"
# As a plain section, since napoleon would take the words before a colon for a type.
napoleon_custom_sections = ["Returns", "Yields"]
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False
