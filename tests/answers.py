"""Run the exercises' answers in the kernel that has just run their notebook, and so only once.

Each notebook leaves a list, with "" for an answer that held and the traceback of one that did not.
"""

import ast
import json
import re
import textwrap
import traceback
from pathlib import Path


def find(source):
    """The code of each answer. One that has none gives an empty string."""
    import jupytext

    prose = "\n".join(c.source for c in jupytext.read(source).cells if c.cell_type == "markdown")
    found = []
    for text in re.findall("<details.*?</details>", prose, re.DOTALL):
        blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        if blocks or re.search("<summary>[^/]*answer", text, re.IGNORECASE):
            found.append("\n".join(map(textwrap.dedent, blocks)))
    return found


def ends_with_a_check(code):
    """An `assert` at the top level, so that it is reached, of something that was computed."""
    last = next(reversed(ast.parse(code).body), None)
    return isinstance(last, ast.Assert) and any(type(n) is ast.Name for n in ast.walk(last.test))


def attempt(code, names):
    from IPython.utils.capture import capture_output

    try:
        with capture_output():  # or it would land on the page, under the last cell
            exec(code, names)
    except Exception:
        return f"{code}\n{traceback.format_exc()}"
    return ""


def watch(shell, folder):
    last = []

    def after_cell(result):
        run = shell.user_ns.get("run")
        if not hasattr(run, "part") or not result.success:
            return
        last[:] = last or [run.part.cells()[-1].source]
        if result.info.raw_cell.strip() == last[0].strip():
            run._trial = True  # whatever an answer writes goes to trials/
            outcomes = [attempt(code, shell.user_ns) for code in find(run.part.source)]
            Path(folder, f"{run.part.number}.json").write_text(json.dumps(outcomes))

    shell.events.register("post_run_cell", after_cell)


def environment(folder):
    """The variables under which notebooks run their answers, and report to `folder`."""
    startup = folder / "profile_default" / "startup"
    startup.mkdir(parents=True)
    load = f"__import__('runpy').run_path({__file__!r})['watch'](get_ipython(), {str(folder)!r})"
    (startup / "answers.py").write_text(load)
    return {"IPYTHONDIR": str(folder)}
