"""MkDocs' hooks: the README becomes the front page, and the reference is made from the code."""

import inspect
import re
from pathlib import Path

import typer
from mkdocs.structure.files import File

import tfinv
from tfinv.cli import app

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    pages = {
        "index.md": from_the_root("README.md"),
        "CHANGELOG.md": from_the_root("CHANGELOG.md"),
        "commands.md": commands(),
        "python.md": python(),
    }
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown, **_):
    """The site has no source files, so a link to one keeps only its words."""
    return re.sub(r"\[([^\]]+)\]\(\.\./[^)]+\)", r"\1", markdown)


def from_the_root(name):
    return (ROOT / name).read_text("utf-8").replace("](docs/", "](")


def commands():
    lines = ["# Commands"]
    for name, command in typer.main.get_group(app).commands.items():
        lines += [f"\n## tfinv {name}\n", inspect.cleandoc(command.help), ""]
        lines += ["| Argument or option | Meaning |", "|---|---|"]
        for parameter in command.params:
            flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag[0] == "-"]
            value = parameter.metavar or ("" if flags else parameter.name.upper())
            shown = " ".join([", ".join(flags), value]).strip().replace("|", " or ")
            lines.append(f"| `{shown}` | {(parameter.help or '').replace('|', ' or ')} |")
    return "\n".join(lines)


def python():
    lines = ["# Python"]
    for module in (tfinv, tfinv.layers, tfinv.models, tfinv.measure):
        lines.append(f"\n## {module.__name__}")
        for name in module.__all__:
            if callable(member := getattr(module, name)):
                lines += described(name, member, "###")
                for method_name, method in own_methods(member):
                    lines += described(f"{name}.{method_name}", method, "####")
    return "\n".join(lines)


def own_methods(member):
    """Those that a class documents itself. Keras' own, such as `call`, are left out."""
    for name, method in vars(member).items() if inspect.isclass(member) else ():
        method = getattr(method, "__func__", method)
        is_keras_own = hasattr(member.__mro__[1], name)
        if inspect.isfunction(method) and method.__doc__ and name[0] != "_" and not is_keras_own:
            yield name, method


def described(name, member, level):
    """Returns a heading, the call without its types, and the docstring as Markdown."""
    if inspect.isclass(member) and issubclass(member, BaseException):
        return [f"\n{level} {name}\n", inspect.getdoc(member)]
    signature = inspect.signature(member.__init__ if inspect.isclass(member) else member)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    call = f"{name}{inspect.Signature(parameters)}"
    return [f"\n{level} {name}\n", f"```python\n{call}\n```\n", as_markdown(inspect.getdoc(member))]


def as_markdown(docstring):
    """Turns the sections of a docstring into lists, and its examples into code."""
    text = re.sub(
        r"(?m)^(?:>>> .*\n?(?:.+\n?)*)",
        lambda code: f"```python\n{code[0].rstrip()}\n```\n",
        docstring,
    )
    parts = re.split(r"(?s)(```.*?```)", text)
    for index in range(0, len(parts), 2):
        part = re.sub(r"(?m)^([A-Z][\w ]+):$", r"**\1**\n", parts[index])
        part = re.sub(r"(?m)^    (\**\w+): ", r"- `\1`: ", part)
        parts[index] = re.sub(r"(?m)^ +", "", part)
    return "".join(parts)
