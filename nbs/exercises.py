"""`check`: test a student's function, say what is wrong with it, and keep it for the later lessons if it is right."""

import inspect
import linecache
import textwrap
import traceback

import jax
import numpy as np
from IPython.display import Markdown, display

import my_gpt
import solutions
from checks import TESTS, Wrong
from gptlab.core.files import write_bytes

NOT_WRITTEN = "It is not written yet."
_DRAFT = "<your function>"
_HIDDEN_NAME = "Has one of your variables taken the name of a function?"
_PRINT_SHAPES = "Print the shape of each array just before that line."
_ADVICE = {  # by some words of the error
    "NameError": "It may use its arguments, the course's earlier functions, `np`, `jnp`, `jax` and `math`. "
    "Define or import anything else inside it.",
    "TracerArrayConversionError": "JAX cannot follow a number into NumPy. Write `jnp` in place of `np`.",
    "ConcretizationTypeError": "JAX cannot follow a number into `float` or `math`. Use `jnp`.",
    "TracerBoolConversionError": "JAX cannot follow a number into `max` or an `if`. Use `jnp`.",
    "immutable": "JAX's arrays cannot be changed in place. Make this one with `np`.",
    "not callable": _HIDDEN_NAME,
    "Non-hashable static": _HIDDEN_NAME,
    "must have the same shape": "One row is shorter than the others. Does it run off the end?",
    "shapes": _PRINT_SHAPES,
    "dimension": _PRINT_SHAPES,
}


def _explained(error, source):
    """An exception in a few words, with the line of `source` that raised it."""
    first_line = str(error).partition("\n")[0]
    what = f"{type(error).__name__}: {first_line}"
    advice = next((advice for words, advice in _ADVICE.items() if words in what), "")
    what = textwrap.shorten(what, 150, placeholder=" …")
    numbers = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _DRAFT]
    if not numbers:
        return f"{what}\n  {advice or 'Does it return what the exercise asks for?'}"
    line = source.splitlines()[numbers[-1] - 1].strip()
    return f"In `{line}`: {what}\n  {advice}".strip()


def problem(name, source):
    """What is wrong with the function that `source` defines, or None. It is run as a later lesson will run it."""
    scope = dict(vars(my_gpt))
    try:
        exec(compile(source, _DRAFT, "exec"), scope)
        with np.errstate(all="ignore"):
            TESTS[name](scope[name], np.random.default_rng(0))
    except NotImplementedError:
        return NOT_WRITTEN
    except Wrong as wrong:
        return str(wrong)
    except Exception as error:
        return _explained(error, source)
    return None


def _keep(path, source):
    write_bytes(path, source.encode())
    linecache.checkcache(str(path))
    exec(compile(source, path, "exec"), vars(my_gpt))
    jax.clear_caches()  # what JAX has compiled may hold the function that this one replaces


def check(function):
    """Test `function`. The result is what the course now runs: it if it passes, and otherwise what ran before."""
    name = getattr(function, "__name__", None)
    if name not in TESTS:
        raise ValueError("No exercise has that name. Keep the name that the stub had, and pass the function itself.")
    source = textwrap.dedent(inspect.getsource(function))
    path = my_gpt.ANSWERS / f"{name}.py"
    found = problem(name, source)
    if found is None:
        _keep(path, source)
        print(f"✓ That is right. From now on, the course runs your `{name}`.")
    elif path.exists():
        print(f"✗ {found}\n  For now, the course runs your earlier answer.")
    elif hasattr(solutions, name):
        print(f"✗ {found}\n  For now, the course runs the solution.")
    else:
        print(f"✗ {found}")
    if hasattr(solutions, name):
        code = inspect.getsource(getattr(solutions, name))
        display(Markdown(f"<details><summary>Solution</summary>\n\n```python\n{code}```\n\n</details>"))
    return getattr(my_gpt, name, function)
