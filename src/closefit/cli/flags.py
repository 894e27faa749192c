"""The arguments that several commands take, so that each has one spelling and one help text."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from closefit.errors import ClosefitError

_GAPS = Parameter(help="What to do with a row that has a gap. Without it, drop.")
COMPONENTS = Parameter(name=["-k", "--components"], metavar="N")

Files = Annotated[
    list[str],
    Parameter(
        name="FILE",
        allow_leading_hyphen=False,
        help="Tables with the same columns, or - for standard input.",
    ),
]
Names = Annotated[list[str] | None, Parameter(json_list=False)]
Count = Annotated[str | None, COMPONENTS]
Out = Annotated[str, Parameter(name=["-o", "--out"])]
Weights = Annotated[str | None, Parameter(help="The column that holds each row's weight.")]
Color = Annotated[str | None, Parameter(help="The column to colour the report's scores by.")]
Missing = Annotated[Literal["drop", "error"], _GAPS]
MissingOrImpute = Annotated[Literal["drop", "error", "impute"], _GAPS]


def count(text: str | None) -> Any:
    """The value of -k as the library takes it, which judges a number itself."""
    if text is None or text in ("all", "auto"):
        return text
    try:
        return float(text) if "." in text else int(text)
    except ValueError:
        raise ClosefitError(f'-k {text} is not a whole number, "all" or "auto".') from None
