"""Values that start with `=` are computed when a run starts."""

from connector.formulas.evaluate import Context, Formula, check_value, compute_value
from connector.formulas.syntax import FormulaError

__all__ = ["Context", "Formula", "FormulaError", "check_value", "compute_value"]
