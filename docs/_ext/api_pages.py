"""Writes `api/`: a page for each public name, a table for each family, and the string names."""

import inspect
import re
import textwrap
from collections import defaultdict
from pathlib import Path

from sphinx.ext.napoleon import GoogleDocstring

import streammetrics as sm
from streammetrics import display, integrations, testing
from streammetrics.losses.lookup import SHORT_NAMES
from streammetrics.metrics import lookup

MODULES = sm, sm.metrics, sm.losses, display, integrations, testing
# The metric classes are listed by family, according to the module that defines them.
FAMILIES = {
    "Accuracy": "accuracy",
    "Precision, recall and confusion": "rates counts confusion",
    "Curves": "curves operating_points",
    "Probabilities and margins": "crossentropy calibration margins",
    "Regression": "regression correlation epoch.spearman",
    "Ranking": "ranking epoch.by_query",
    "Segmentation and detection": "iou dice detection",
    "Images": "image",
    "Text": "text",
    "Means and quantiles": "reductions quantiles",
    "Your own metrics": "base wrapped epoch.function",
}
SECTIONS = {
    "metrics": "Metrics",
    "losses": "Losses",
    "loop": "Loops, wrappers and reports",
    "metric-functions": "Metric functions",
    "loss-functions": "Loss functions",
    "tools": "Adapters and testing",
}


def public_objects():
    """Each public class and function once, by its shortest full name."""
    names = {}
    for module in MODULES:
        for name in module.__all__:
            item = getattr(module, name)
            is_borrowed = module is sm.metrics and getattr(sm.losses, name, None) is item
            if callable(item) and not is_borrowed:
                names.setdefault(item, f"{module.__name__}.{name}")
    return {name: item for item, name in sorted(names.items(), key=lambda x: x[1].lower())}


def section_of(item):
    package, is_class = item.__module__.split(".")[1], inspect.isclass(item)
    if package == "metrics":
        return "metrics" if is_class else "metric-functions"
    if package == "losses":
        return "losses" if is_class else "loss-functions"
    return "tools" if package in ("integrations", "testing") else "loop"


def family_of(item):
    module = item.__module__.removeprefix("streammetrics.metrics.")
    for family, members in FAMILIES.items():
        if any(f"{module}.".startswith(f"{member}.") for member in members.split()):
            return family
    raise LookupError(f"Add the module {module} to FAMILIES in {__file__}.")


def signature(item):
    """Without types, which the text gives in words."""
    if inspect.isclass(item) and issubclass(item, Exception):
        return ""
    has_init = inspect.isclass(item) and inspect.isfunction(item.__init__)
    parameters = inspect.signature(item.__init__ if has_init else item).parameters
    plain = [x.replace(annotation=x.empty) for x in parameters.values() if x.name != "self"]
    return str(inspect.Signature(plain))


def described(kind, title, item, config):
    # An indented paragraph that follows a plain one is a formula, and is shown as it is written.
    text = re.sub(r"^(\S.*\n\n)(?= {4}\S)", r"\1::\n\n", inspect.getdoc(item) or "", flags=re.M)
    # A quoted prefix such as "val_" would be read as a link, unless it is in code.
    code_or_prefix = r'^ *(?:>>>.*(?:\n.+)*)|`[^`]*`|("\w+_")'
    text = re.sub(code_or_prefix, lambda x: f"`{x[1]}`" if x[1] else x[0], text, flags=re.M)
    text = str(GoogleDocstring(text, config))
    return f".. py:{kind}:: {title}\n\n{textwrap.indent(text, '   ')}\n\n"


def members(cls, parent):
    """The public methods and properties, except those that the page of `parent` describes."""
    for name in sorted(dir(cls), key=lambda x: (x != "update_state", x != "result", x)):
        author = next((base for base in cls.__mro__ if name in vars(base)), object)
        is_public = name == "__call__" or not name.startswith("_")
        is_ours = author.__module__.startswith("streammetrics.")
        member = getattr(cls, name, None)
        is_repeated = parent and inspect.getdoc(member) == inspect.getdoc(getattr(parent, name, 0))
        if is_public and is_ours and not is_repeated and inspect.getdoc(member):
            if isinstance(member, property):
                yield "property", name, member
            elif inspect.isroutine(member):
                yield "method", name + signature(member), member


def page(name, item, config):
    text = heading(name.removeprefix("streammetrics."))
    if not inspect.isclass(item):
        return text + described("function", name + signature(item), item, config)
    text += described("class", name + signature(item), item, config)
    if issubclass(item, Exception):  # Its methods serve only the package itself.
        return text
    parent = next((x for x in (sm.Metric, sm.losses.Loss) if x in item.__mro__[1:]), None)
    if direction := {"max": "Higher", "min": "Lower"}.get(getattr(item, "direction", None)):
        text += f"   {direction} is better.\n"
    if parent:
        text += f"   The class also has the methods of `{parent.__name__}`.\n"
    text += "\n"
    for member in members(item, parent):
        text += textwrap.indent(described(*member, config), "   ")
    return text


def heading(title, underline="="):
    return f"{title}\n{underline * len(title)}\n\n"


def link(name):
    return f":py:obj:`~{name}`"


def table(header, rows):
    cells = "".join(f"   * - {left}\n     - {right}\n" for left, right in [header, *rows])
    return f".. list-table::\n   :header-rows: 1\n   :widths: 40 60\n\n{cells}\n"


def summaries(objects):
    rows = [
        (link(name), " ".join(inspect.getdoc(item).split("\n\n")[0].split()))
        for name, item in objects.items()
    ]
    return table(("Name", "Purpose"), rows)


def overview(section, objects, pages):
    text = heading(SECTIONS[section])
    if section == "metrics":
        for family in FAMILIES:
            chosen = {name: item for name, item in objects.items() if family_of(item) == family}
            text += heading(family, "-") + summaries(chosen)
    else:
        text += summaries(objects)
    entries = "".join(f"   {name.rpartition('.')[2]} </{pages[name]}>\n" for name in objects)
    return f"{text}.. toctree::\n   :hidden:\n\n{entries}"


def string_names():
    def rows(meanings):
        strings = defaultdict(list)
        for string in sorted(meanings, key=len):
            strings[meanings[string]].append(f'`"{string}"`')
        return [
            (", ".join(strings[meaning]), meaning) for meaning in sorted(strings, key=str.lower)
        ]

    # A meaning is code, or else a few words.
    of_metrics = {key: f"`{x}`" if "(" in x else x for key, x in lookup.string_names().items()}
    functions = set(filter(str.islower, sm.losses.__all__)) - {"get", "serialize", "deserialize"}
    of_losses = {
        key: f"`losses.{sm.losses.get(key).__name__}`" for key in [*sorted(functions), *SHORT_NAMES]
    }
    return (
        heading("String names")
        + heading("Metrics", "-")
        + "These strings stand for a metric in a `MetricCollection` or a wrapper. Case and "
        + 'underscores do not matter, so the name of a class works too, as in `"F1Score"`.\n\n'
        + table(("Strings", "Meaning"), rows(of_metrics))
        + heading("Losses", "-")
        + '`losses.get` takes these strings, and the name of any loss class, as in `"Huber"`.\n\n'
        + table(("Strings", "Meaning"), rows(of_losses))
    )


def write_pages(app):
    objects = public_objects()
    # Folders keep `Hinge` and `hinge` apart where file names ignore case.
    app.api_pages = {
        name: f"api/{section_of(item)}/{name.rpartition('.')[2]}" for name, item in objects.items()
    }
    texts = {app.api_pages[name]: page(name, item, app.config) for name, item in objects.items()}
    for section in SECTIONS:
        chosen = {name: item for name, item in objects.items() if section_of(item) == section}
        texts[f"api/{section}"] = overview(section, chosen, app.api_pages)
    texts["api/string-names"] = string_names()
    app.api_sections = [f"api/{section}" for section in [*SECTIONS, "string-names"]]

    files = {Path(app.srcdir, f"{docname}.rst"): text for docname, text in texts.items()}
    for stale in set(Path(app.srcdir, "api").rglob("*.rst")) - files.keys():
        stale.unlink()
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Sphinx rebuilds only the files that have been touched.
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")


def setup(app):
    app.connect("builder-inited", write_pages)
    return {"parallel_read_safe": True}
