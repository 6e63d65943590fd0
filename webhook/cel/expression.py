"""A compiled expression, and the boundary at which every failure becomes a CelError."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from webhook.cel.errors import CelError, Fault, OverBudget
from webhook.cel.frame import BUDGET, Budget, Closure, Frame
from webhook.cel.values import export, type_name

if TYPE_CHECKING:
    from webhook.cel.lowering import Lowering


@dataclass(frozen=True, slots=True)
class Expression:
    """Holds no state between evaluations, so threads may share it."""

    source: str
    variables: frozenset[str]
    """The variables that it reads. No others need be bound."""
    _run: Closure = field(repr=False, compare=False)

    def evaluate(self, bindings: Mapping[str, Any], budget: Budget | None = None) -> Any:
        """The result, which shares no list or map with the bindings."""
        budget = budget or Budget()
        frame = Frame(bindings, fuel := min(budget.left, BUDGET))
        try:
            result = self._run(frame)
            return result if type(result) is bool else export(frame, result)
        except Fault as fault:
            error = fault.locate(self.source)
        except OverBudget:
            budget.ran_out |= fuel < BUDGET
            limit = f"its budget of {BUDGET:,} units" if fuel == BUDGET else "the others have left"
            error = CelError(f"the expression costs more than {limit}")
        except Exception as failure:
            # Bindings that aren't JSON, or a stack already near its end. The text may quote data.
            error = CelError(f"the expression could not be evaluated ({type(failure).__name__})")
        finally:
            budget.left -= fuel - max(frame.fuel, 0)
        # Raised out here, so that no chained exception carries data into a log.
        raise error

    def holds(self, bindings: Mapping[str, Any], budget: Budget | None = None) -> bool:
        result = self.evaluate(bindings, budget)
        if type(result) is not bool:
            raise CelError(f"the expression must give a bool, not {type_name(result)}")
        return result


def compile_expression(source: str, variables: Mapping[str, Collection[str] | None]) -> Expression:
    """`variables` maps each variable to the fields that it has, or to None if any may be read."""
    from webhook.cel.lowering import Lowering

    return compile_with(Lowering(variables), source)


def compile_with(lowering: "Lowering", source: str) -> Expression:
    from webhook.cel.parser import parse

    try:
        run = lowering.lower(parse(source))
    except Fault as fault:
        raise fault.locate(source) from None
    except RecursionError:
        raise CelError("the expression is nested too deeply") from None
    return Expression(source, frozenset(lowering.used), run)
