"""Whether an encoding's code is still that with which users' stored models were trained."""

import ast
import inspect
from functools import cache

from polyprobe.io.files import digest
from polyprobe.positions.encodings import Encoding

# The checksums of our own encodings' code. While they match, models that users have stored count.
RELEASED = {
    "none": "c05dd24d2ae29c0a",
    "absolute": "17b1cdec23cbdf85",
    "relative": "300837f7b43dd7a6",
    "rotary": "dfd08689b9b4610a",
}


@cache
def edited(encoding: Encoding) -> str:
    """The class's checksum if it is new or has changed, which then is part of a model's key."""
    code = ast.parse(inspect.getsource(type(encoding)))
    for node in ast.walk(code):  # comments and docstrings change no model
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    checksum = digest(ast.unparse(code))
    return "" if checksum == RELEASED.get(encoding.name) else checksum
