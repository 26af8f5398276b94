"""Write api.md from the docstrings: ``python docs/make_api.py``."""

import inspect
import re
from pathlib import Path

import steadfit
from steadfit import losses, plot

PAGE = Path(__file__).with_name("api.md")
HEAD = "# API reference\n\nWritten from the docstrings by `python docs/make_api.py`.\n"


def signature(function):
    """The signature without annotations, `self`, or long defaults."""
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    return re.sub(r"=\((\w+\([^)]*\),? ?)+\)", "=...", str(inspect.Signature(parameters)))


def markdown(docstring):
    """From numpydoc: sections become labels, and their entries list items."""
    text, *sections = re.split(r"\n\n(\w+)\n-{3,}\n", docstring.replace("::\n", ":\n"))
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            body = f"```pycon\n{body}\n```"
        else:
            body = re.sub(r"^(\S[^:\n]*?)( : .*)?$", r"- `\1`\2", body, flags=re.MULTILINE)
            body = re.sub(r"^(- .*)\n    ", r"\1.\n  ", body, flags=re.MULTILINE)
            body = body.replace("\n    ", "\n  ")
        text += f"\n\n**{title}**\n\n{body}"
    return text


def own_methods(cls):
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        ours = (getattr(method, "__module__", None) or "").startswith("steadfit")
        if ours and not name.startswith("_") and name == method.__name__ and method.__doc__:
            yield name, method


def section(module, described):
    lines = [f"## {module.__name__}\n"]
    for name in module.__all__:
        item = getattr(module, name)
        if not callable(item):
            continue
        is_warning = inspect.isclass(item) and issubclass(item, Warning)
        call = name if is_warning else name + signature(item)
        lines += [f"### {name}\n", f"`{call}`\n", markdown(inspect.getdoc(item)) + "\n"]
        for method_name, method in own_methods(item) if inspect.isclass(item) else ():
            owner = described.setdefault(method.__qualname__, name)
            text = markdown(inspect.getdoc(method)) if owner == name else f"As in `{owner}`."
            lines += [f"#### `{name}.{method_name}{signature(method)}`\n", text + "\n"]
    return "\n".join(lines)


def page():
    described = {}
    return "\n".join([HEAD, *(section(module, described) for module in (steadfit, losses, plot))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
