"""CEL as Kubernetes users write it, lowered once to closures over plain JSON values.

parser.py turns text into the tree of syntax.py. lowering.py and macros.py turn that into closures,
which call the overloads in library/ and pay for their work from the budget in frame.py.
"""

from webhook.cel.errors import CelError
from webhook.cel.expression import Expression, compile_expression
from webhook.cel.frame import Budget

__all__ = ["Budget", "CelError", "Expression", "compile_expression"]
