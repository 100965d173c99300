"""Builds one searchable site from the manual and the docstrings, with pdoc, into build/reference."""

import functools
import html
import importlib
import inspect
import json
import pkgutil
import re
import shutil
import textwrap
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import pdoc.doc
import pdoc.doc_pyi
import pdoc.render
import pygments
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from pdoc.doc_types import empty
from pygments.formatters import HtmlFormatter
from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name

from chainer.types import InitializerSpec

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("chainer", "chainerx", "chainermn", "onnx_chainer")
MAIN_MODULES = (
    "chainer", "chainer.functions", "chainer.links", "chainer.optimizers", "chainer.optimizer_hooks",
    "chainer.initializers", "chainer.serializers", "chainer.datasets", "chainer.iterators", "chainer.training",
    "chainer.training.extensions", "chainer.transforms",
)  # fmt: skip
SHORT_NAMES = {"F": "chainer.functions", "L": "chainer.links", "cx": "chainerx"}
SOURCE_SUFFIXES = (".py", ".md", ".cc", ".h", ".cu", ".cuh", ".sh")

Entry = dict[str, str]  # One result of a search, in the form that pdoc's script shows.


def highlighted(code: str, language: str, _mark: str = "") -> str:
    return pygments.highlight(code, get_lexer_by_name(language or "text"), HtmlFormatter(nowrap=True))


# With html off, a "<" in a page or a docstring is shown and never obeyed.
MARKDOWN = MarkdownIt("commonmark", {"html": False, "highlight": highlighted}).enable("table")


def rendered(tokens: list[Token], url_of: Callable[[str], str | None]) -> Markup:
    """HTML, in which code that ``url_of`` knows becomes a link."""
    for block in tokens:
        depth = 0
        for token in block.children or ():
            depth += token.nesting if token.tag == "a" else 0
            if token.type == "code_inline" and not depth and (url := url_of(token.content.removesuffix("()"))):
                token.type, token.content = (
                    "html_inline",
                    f'<a href="{url}"><code>{html.escape(token.content)}</code></a>',
                )
    return Markup(MARKDOWN.renderer.render(tokens, MARKDOWN.options, {}).replace("<pre>", '<pre class="pdoc-code">'))


def plain(tokens: list[Token]) -> str:
    """The prose, escaped, for the search."""
    blocks = ("".join(each.content or " " for each in block.children or ()) for block in tokens)
    return html.escape(" ".join(" ".join(blocks).split()), quote=False)


def relative(url: str, page: str) -> str:
    return "../" * page.count("/") + url


# The API


def public_modules(name: str) -> Iterator[ModuleType]:
    """A module and the public ones under it, each package before its contents."""
    module = importlib.import_module(name)
    yield module
    children = {child.name for child in pkgutil.iter_modules(vars(module).get("__path__", []))}
    if name == "chainer":  # In an editable install, these two lie outside its folder.
        children |= {"functions", "links"}
    for child in sorted(children):
        if not child.startswith("_"):
            yield from public_modules(f"{name}.{child}")


def exports(module: ModuleType) -> dict[str, Any]:
    """The functions and classes that a module lists in ``__all__``, a package imports, or a plain module defines."""
    home = PACKAGES if "__path__" in vars(module) or "__all__" in vars(module) else module.__name__
    names = vars(module).get("__all__") or [name for name in dir(module) if not name.startswith("_")]
    values = {name: getattr(module, name) for name in names}
    return {name: value for name, value in values.items() if callable(value) and str(value.__module__).startswith(home)}


def as_markdown(docstring: str) -> str:
    def section(match: re.Match[str]) -> str:
        body = textwrap.dedent(match[2])
        if match[1] != "Args":
            return f"###### {match[1]}\n{body}"
        return "###### Arguments\n" + re.sub(r"(?m)^(\S.*?): ", lambda entry: f"- **{entry[1].strip('*')}:** ", body)

    docstring = re.sub(r"(?m)^>>> (?:.+\n?)+", lambda match: f"```pycon\n{match[0].rstrip()}\n```\n", docstring)
    return re.sub(r"(?m)^(Args|Returns|Raises):\n((?:    .*\n?)+)", section, docstring)


class Shown(str):
    """Text for a signature, which prints it with ``repr``."""

    __repr__ = str.__str__


def short_types(text: str) -> str:
    text = text.replace(inspect.formatannotation(InitializerSpec), "InitializerSpec")
    text = re.sub(r"typing\.Supports(Int|Float)( \| typing\.SupportsIndex)?", lambda match: match[1].lower(), text)
    return re.sub(r"\b(?:chainer|collections|typing)(?:\.\w+)*\.|(?<=chainerx)\._\w+", "", text)


def shortened(signature: inspect.Signature) -> inspect.Signature:
    """Without ``self``, the modules of types, or the catch-all that only refuses Chainer's removed arguments."""

    def short(annotation: object) -> object:
        if annotation is empty:
            return annotation
        return Shown(short_types(annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)))

    def named(default: object) -> object:
        return Shown(default.__name__) if isinstance(default, type | FunctionType) and default is not empty else default

    parameters = [
        each.replace(annotation=short(each.annotation), default=named(each.default))
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
        and not (each.kind is each.VAR_KEYWORD and each.name in ("removed", "retired"))
    ]
    return pdoc.doc._PrettySignature(parameters, return_annotation=short(signature.return_annotation))


class Api:
    """A page for each module. A name goes on that of the outermost package that exports it."""

    def __init__(self) -> None:
        found = {module: exports(module) for package in PACKAGES for module in public_modules(package)}
        self.modules: dict[str, pdoc.doc.Module] = {}
        self.urls: dict[str, str] = {}  # by every dotted name
        self.homes: dict[int, str] = {}  # by the identity of a function or class
        for module, values in found.items():
            name, page = module.__name__, self.page_of(module.__name__)
            parents = [parent for parent in found if name.startswith(f"{parent.__name__}.")]
            shown = {id(value) for parent in parents for value in found[parent].values()}
            if own := sorted((key for key, value in values.items() if id(value) not in shown), key=str.lower):
                vars(module).update(values, __all__=own)  # pdoc shows what this lists, and runs no __getattr__.
                self.modules[name], self.urls[name] = pdoc.doc.Module(module), page
            for key, value in values.items():
                url = f"{page}#{key}" if key in own else self.homes[id(value)]
                self.urls[f"{name}.{key}"] = url
                self.homes.setdefault(id(value), url)
        for module_doc in self.modules.values():
            for doc in module_doc.own_members:
                self.tidy(doc)

    @staticmethod
    def page_of(module: str) -> str:
        return f"{module.replace('.', '/')}.html"

    def tidy(self, doc: pdoc.doc.Doc) -> None:
        if isinstance(doc, pdoc.doc.Function):
            # pdoc would show a built-in function's body, which takes core arrays.
            signature = getattr(doc.wrapped, "__signature__", None) or doc.signature
            doc.signature, doc.decorators = shortened(signature), []
            if match := re.match(r"\w+(\(.*\) -> .*)\s*", doc.docstring):  # The extension puts the signature there.
                doc.written_signature = re.sub(r"^\(self: [\w.]+(, )?", "(", short_types(match[1]))
                doc.docstring = doc.docstring[match.end() :]
        elif isinstance(doc, pdoc.doc.Class):
            self.tidy_class(doc)
        elif isinstance(doc, pdoc.doc.Variable):
            if callable(doc.default_value):  # a ufunc, or a class under a second name
                doc.docstring = doc.docstring or inspect.getdoc(doc.default_value) or ""
            doc.default_value_str = ""

    def tidy_class(self, doc: pdoc.doc.Class) -> None:
        """Joins the constructor to the class, and gives the class the members of bases that have no entry."""
        listed = [base for base in doc.obj.__mro__[1:] if id(base) in self.homes]

        def is_news(member: pdoc.doc.Doc) -> bool:
            if member.name == "forward" or not any(hasattr(base, member.name) for base in listed):
                return member.taken_from[0].startswith(PACKAGES)
            return callable(override := vars(doc.obj).get(member.name)) and bool(override.__doc__)

        members = (each for each in doc.members.values() if each.docstring and not each.name.startswith("_"))
        doc.own_members = sorted(filter(is_news, members), key=lambda member: member.name != "forward")
        doc.bases, doc.inherited_members = [(base.__name__, self.homes[id(base)]) for base in listed], {}
        doc.constructor = None
        if inspect.isfunction(doc.obj.__init__) and doc.obj.__init__.__module__.startswith(PACKAGES):
            doc.constructor = shortened(inspect.signature(doc.obj.__init__).replace(return_annotation=empty))
            if (text := inspect.getdoc(doc.obj.__init__)) != object.__init__.__doc__:
                prose, mark, example = doc.docstring.partition("\n\n>>> ")
                doc.docstring = f"{prose}\n\n{text}{mark}{example}"
        for member in doc.own_members:
            self.tidy(member)
            self.urls[member.fullname] = f"{self.page_of(doc.modulename)}#{member.qualname}"

    def url_of(self, name: str, page: str, scopes: tuple[str, ...] = ()) -> str | None:
        """Where a name like ``F.relu`` leads. It is sought in the scopes, and a class also in the main modules."""
        first, dot, rest = name.partition(".")
        name = SHORT_NAMES.get(first, first) + dot + rest if dot else name
        scopes += MAIN_MODULES if dot or name[:1].isupper() else ()
        names = [name, *(f"{scope}.{name}" for scope in scopes)]
        return next((relative(self.urls[each], page) for each in names if each in self.urls), None)

    def docstring(self, doc: pdoc.doc.Doc) -> Markup:
        signature = getattr(doc, "signature", None) or getattr(doc, "constructor", None)
        arguments = signature.parameters if signature else ()  # The argument `pad` is not F.pad.
        scopes = doc.fullname, doc.fullname.rpartition(".")[0], doc.modulename
        page = self.page_of(doc.modulename)
        tokens = MARKDOWN.parse(as_markdown(doc.docstring))
        return rendered(tokens, lambda name: None if name in arguments else self.url_of(name, page, scopes))

    def entries(self) -> Iterator[Entry]:
        for module in self.modules.values():
            members = [each for doc in module.own_members for each in (doc, *getattr(doc, "own_members", ()))]
            for doc in (module, *members):
                text = plain(MARKDOWN.parse(as_markdown(doc.docstring)))
                yield {"fullname": doc.fullname, "modulename": doc.modulename, "qualname": doc.qualname, "doc": text}


# The manual


class Manual:
    """The README and docs/, and a page for each file and folder of the repository that they link to."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.pages: dict[str, dict[str, Any]] = {}  # the template's arguments
        self.pictures: dict[str, Path] = {}
        self.entries: list[Entry] = []
        for path in ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")):
            self.add(path)

    def add(self, path: Path) -> str:
        """Adds the path, with all that it links to, and gives its place in the site."""
        name = path.relative_to(ROOT).as_posix()
        if path.suffix in (".png", ".svg", ".jpg"):
            self.pictures[name] = path
            return name
        page = "index.html" if name == "README.md" else f"{name.removesuffix('.md')}.html"
        page = f"{name}/index.html" if path.is_dir() else page
        if page not in self.pages:
            self.pages[page] = {"title": name}
            self.pages[page]["body"] = self.document(path, page) if path.suffix == ".md" else self.source(path, page)
        return page

    def source(self, path: Path, page: str) -> Markup:
        heading = Markup("<h1>{}</h1>").format(self.pages[page]["title"])
        if path.is_dir():
            found = (each for each in sorted(path.rglob("*")) if each.suffix in SOURCE_SUFFIXES)
            item = Markup('<li><a href="{}">{}</a></li>')
            items = (item.format(relative(self.add(each), page), each.relative_to(path)) for each in found)
            return heading + Markup("<ul>{}</ul>").format(Markup().join(items))
        lexer = find_lexer_class_for_filename(path.name)
        code = highlighted(path.read_text("utf-8-sig"), lexer.aliases[0] if lexer else "")
        return heading + Markup(f'<pre class="pdoc-code"><code>{code}</code></pre>')

    def document(self, path: Path, page: str) -> Markup:
        tokens = MARKDOWN.parse(path.read_text("utf-8-sig"))
        for token in (token for block in tokens for token in block.children or ()):
            for key in {"href", "src"} & token.attrs.keys():
                target, mark, anchor = str(token.attrs[key]).partition("#")
                if target and ":" not in target:
                    token.attrs[key] = relative(self.add((path.parent / target).resolve()), page) + mark + anchor

        starts = [i for i, token in enumerate(tokens) if token.type == "heading_open"]
        sections = []
        for start, end in zip(starts, [*starts[1:], len(tokens)]):
            anchor = re.sub(r"[^\w -]", "", tokens[start + 1].content.lower()).replace(" ", "-")  # as GitHub's
            tokens[start].attrs["id"] = anchor
            sections.append((anchor, Markup(plain([tokens[start + 1]]))))
            title = " › ".join(dict.fromkeys([sections[0][1], sections[-1][1]]))
            place = {"modulename": page.removesuffix(".html"), "qualname": anchor}
            self.entries.append({"fullname": title, **place, "doc": plain(tokens[start + 2 : end])})
        if sections:
            self.pages[page].update(title=sections[0][1], sections=sections[1:])
        return rendered(tokens, functools.partial(self.api.url_of, page=page))


def site() -> dict[str, bytes]:
    """The contents of each file, by its path."""
    api = Api()
    manual = Manual(api)
    pdoc.render.configure(show_source=False, template_directory=Path(__file__).with_name("reference_templates"))
    env = pdoc.render.env
    contents = (ROOT / "README.md").read_text("utf-8-sig").partition("\n## Manual")[2]  # It gives the order.
    paths = sorted(ROOT.glob("docs/*.md"), key=lambda path: (len(contents.partition(f"/{path.name}")[0]), path))
    chapters = [manual.add(path) for path in paths]
    env.globals.update(api=api, main_modules=MAIN_MODULES + PACKAGES[1:])
    env.globals.update(chapters={page: manual.pages[page]["title"] for page in chapters})

    manual.pages["modules.html"] = {"title": "All modules", "modules": api.modules}
    files = {
        page: env.get_template("page.html.jinja2").render(page=page, **args) for page, args in manual.pages.items()
    }
    files |= {api.page_of(name): pdoc.render.html_module(module, api.modules) for name, module in api.modules.items()}
    # pdoc has no setting for the number of results that it shows.
    files = {page: text.replace("results.slice(0, 10)", "results.slice(0, 50)") for page, text in files.items()}
    index = json.dumps([*manual.entries, *api.entries()])
    files["search.js"] = env.get_template("ranked_search.js.jinja2").render(search_index=index, short_names=SHORT_NAMES)
    pictures = {name: path.read_bytes() for name, path in manual.pictures.items()}
    return {name: text.encode() for name, text in files.items()} | pictures


def build(out: Path) -> None:
    warnings.filterwarnings("ignore", module="pdoc")  # about types that it cannot import, and shows as written
    pdoc.doc_pyi.find_stub_file = lambda module_name: None  # The signatures are those that `help` shows.
    files = site()
    shutil.rmtree(out, ignore_errors=True)
    for name, content in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content)
    print(f"Open {out / 'index.html'}")


if __name__ == "__main__":
    build(ROOT / "build" / "reference")
