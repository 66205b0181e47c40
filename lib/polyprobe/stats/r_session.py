"""One embedded R, as it is when freshly installed, whatever its user has set up."""

import importlib.util
import os
import shutil
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from polyprobe.errors import InputError, Unavailable, first_line

R_PACKAGES = (
    "lme4 lmerTest broom broom.mixed emmeans report parameters performance insight tibble boot"
).split()
INSTALL_GLMMTMB = (
    "A mixed model of this family and link needs R's glmmTMB. Install it with: "
    "conda install -c conda-forge r-glmmtmb=1.1.14 r-tmb=1.9.19"
)
START_UP_FILES = ("R_PROFILE", "R_PROFILE_USER", "R_ENVIRON", "R_ENVIRON_USER")
LIBRARIES = "writeLines(.libPaths())"
# R's own defaults, but for `warn`: at once, and not when R next returns to its prompt.
PLAIN_OPTIONS = """function() {
    plain <- list(
        contrasts = c(unordered = "contr.treatment", ordered = "contr.poly"),
        na.action = "na.omit", OutDec = ".", digits = 7, scipen = 0, matprod = "default",
        warn = 1, show.error.messages = TRUE, error = NULL, warning.expression = NULL,
        lmerControl = NULL, lme4.singular.tolerance = NULL, lme4.doublevert.default = NULL,
        lme4.summary.cor.max = 12, emmeans = NULL
    )
    options(plain)
}"""
# Batch jobs often run with LC_ALL=C, where R would spell the level passé as pass<U+00E9>.
SPEAK_UTF8 = """function() for (locale in c("C.UTF-8", "en_US.UTF-8")) {
    if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", locale))
}"""

_turn = threading.RLock()  # R does one thing at a time


def how_to_install(system: str = sys.platform) -> str:
    """What to do on this system, and in this kind of environment."""
    need = "The mixed models need R, with lme4, and rpy2."
    by_conda = " ".join(f"r-{package.lower()}" for package in R_PACKAGES)
    by_conda = f"conda install -c conda-forge rpy2 libopenblas {by_conda}"
    if system == "win32":
        return f"{need} On Windows, use WSL or Colab. In WSL, install them with: {by_conda}"
    if Path(sys.prefix, "conda-meta").is_dir():
        return f"{need} Install them with: {by_conda}"
    install_r = "brew install r" if system == "darwin" else "sudo apt install r-base-dev cmake"
    return (
        f"{need} Install R ({install_r}). Then in R run "
        f"install.packages(c{tuple(R_PACKAGES)}), run pip install rpy2 in a shell, and restart."
    )


@cache
def r_problem() -> str | None:
    """What keeps mixed models from running here, found without the slow import."""
    rscript = shutil.which("Rscript", path=_search_path())
    if not rscript or not importlib.util.find_spec("rpy2"):
        return how_to_install()
    script = (
        "absent <- Filter(function(name) system.file(package = name) == '', commandArgs(TRUE)); "
        "cat(if (length(absent)) absent else if (packageVersion('lme4') < '2.0') 'lme4 2.0')"
    )
    asked = subprocess.run(
        [rscript, "-e", script, *R_PACKAGES], capture_output=True, text=True, env=_environment()
    )
    if asked.returncode:
        return f"R did not start ({' '.join(asked.stderr.split())[:200]}). {how_to_install()}"
    return f"R lacks {asked.stdout}. {how_to_install()}" if asked.stdout else None


def r_versions() -> dict[str, str]:
    try:
        with plain_r():
            version = function("function(name) format(packageVersion(name))")
            names = {"R": "base", "lme4": "lme4", "lmerTest": "lmerTest"}
            return {name: version(package)[0] for name, package in names.items()}
    except Unavailable:
        return {}


@contextmanager
def plain_r() -> Iterator[Any]:
    """pymer4's functions, for this thread alone and under R's default options."""
    with _turn:
        if isinstance(tidystats := _start(), str):
            raise Unavailable(tidystats)
        from rpy2 import robjects
        from rpy2.rinterface_lib.openrlib import rlock

        with rlock, robjects.default_converter.context():  # rpy2 keeps its rules by thread
            before = function(PLAIN_OPTIONS)()
            try:
                yield tidystats
            finally:
                function("options")(before)


@cache
def function(source: str) -> Any:
    """An R function, for use inside `plain_r`. Names in the user's workspace do not hide R's."""
    from rpy2 import robjects

    return robjects.r(f"base::evalq({source}, base::asNamespace('stats'))")


def helper(name: str) -> Any:
    """A function of the files in `r`, for use inside `plain_r`."""
    return _helpers()[name]


@cache
def _helpers() -> Any:
    load = """function(source) {
        helpers <- new.env(parent = asNamespace("stats"))
        eval(parse(text = source, keep.source = FALSE), helpers)
        helpers
    }"""
    sources = [path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("r/*.R")]
    return function(load)("\n".join(sources))


def named(vector: Any) -> list[tuple[str, Any]]:
    """The names and values of an R vector or list."""
    return list(zip(vector.names, vector, strict=True)) if len(vector) else []


def require_glmmtmb() -> None:
    """Only some families need it, so it is not among `R_PACKAGES`."""
    if not function("function() requireNamespace('glmmTMB', quietly = TRUE)")()[0]:
        raise Unavailable(INSTALL_GLMMTMB)


@contextmanager
def listening(formula: str, remedy: str = "Add data or simplify it.") -> Iterator[list[str]]:
    """Collect what R says meanwhile, and turn its errors into ours."""
    from rpy2.rinterface_lib import callbacks, embedded

    heard: list[str] = []
    console = callbacks.consolewrite_warnerror
    callbacks.consolewrite_warnerror = heard.append
    try:
        yield heard
    except embedded.RRuntimeError as error:
        cause = " ".join(str(error).rpartition(" : ")[2].removeprefix("Error:").split())
        raise InputError(f"{formula} cannot be estimated: {cause}. {remedy}") from None
    finally:
        callbacks.consolewrite_warnerror = console


def _search_path() -> str:
    """This environment's own R comes first, also when the environment is not activated."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def _environment() -> dict[str, str]:
    """The variables under which R finds its own home and packages, and reads no start-up file."""
    dropped = ("R_HOME", "RHOME", "R_DEFAULT_PACKAGES", "R_SCRIPT_DEFAULT_PACKAGES", "R_TESTS")
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    variables |= {"PATH": _search_path(), "R_PROFILE": os.devnull, "R_PROFILE_USER": os.devnull}
    # Of a user's .Renviron, only the libraries count. This environment's own comes first.
    ask = [shutil.which("Rscript", path=_search_path()) or "Rscript", "-e", LIBRARIES]
    theirs = subprocess.run(ask, capture_output=True, text=True, env=variables).stdout.splitlines()
    libraries = os.pathsep.join([str(Path(sys.prefix, "lib", "R", "library")), *theirs])
    return variables | dict.fromkeys(START_UP_FILES, os.devnull) | {"R_LIBS": libraries}


class _Package:
    """As rpy2's importr, but its functions are wrapped when the first is used.

    pymer4 imports 24 times, and wrapping all their functions takes most of its 20 seconds.
    """

    def __init__(self, importr: Any, name: str) -> None:
        self._importr = importr
        self._name = name
        function("function(name) suppressMessages(library(name, character.only = TRUE))")(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._importr(self._name), name)


@cache
def _start() -> Any:
    """pymer4's functions, or why they cannot be had."""
    if problem := r_problem():
        return problem
    before = dict(os.environ)
    during = _environment()
    for name in before.keys() - during.keys():
        del os.environ[name]
    os.environ.update(during)
    try:
        with warnings.catch_warnings():
            # rpy2 reports each variable that R's start-up redefines, and a start in any thread.
            warnings.filterwarnings("ignore", "Environment variable|R is not init", UserWarning)
            from rpy2.rinterface_lib import embedded

            if not embedded.isinitialized():
                embedded.set_initoptions(("rpy2", "--quiet", "--vanilla"))  # nor any .RData
            from rpy2 import robjects
            from rpy2.robjects import packages

            on_demand = partial(_Package, cache(packages.importr))
            with robjects.default_converter.context(), patch.object(packages, "importr", on_demand):
                function(SPEAK_UTF8)()
                from pymer4 import tidystats
    except (ImportError, RuntimeError, OSError) as error:
        return f"R did not start ({first_line(error)}). {how_to_install()}"
    finally:
        for name in START_UP_FILES:  # an R that the user starts later is theirs again
            del os.environ[name]
            if name in before:
                os.environ[name] = before[name]
    return tidystats
