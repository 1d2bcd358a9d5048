"""The likelihood ratio of one pattern, and the sentences that report its stability check."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from napari_hemo.results.schema import saved_as
from napari_hemo.spatter.stability import BRIGHTER


@saved_as(
    "weight",
    log10_lr="log10_lr",
    statement="statement",
    reference="reference",
    simulated="simulated",
    features="features",
    reference_sha256="reference_sha256",
    reference_folder="reference_folder",
    checks="checks",
)
@dataclass(frozen=True)
class Weight:
    """A likelihood ratio and its `statement`. `log10_lr` is None if the pattern is refused.

    `checks` maps each stability check to its log10 ratio, starting with "as measured". `log10_lr`
    is the one nearest 0, or 0 if their signs differ. `checks` is empty if none was run.
    """

    log10_lr: float | None
    statement: str
    reference: str
    simulated: bool
    features: dict[str, float]
    reference_sha256: str
    reference_folder: str | None = field(compare=False)
    checks: dict[str, float] = field(default_factory=dict)

    @property
    def lr(self) -> float | None:
        return None if self.log10_lr is None else 10**self.log10_lr

    def __str__(self) -> str:
        return self.statement


def round_ratio(log10_lr: float) -> float:
    """Return the ratio `10 ** log10_lr` to two significant figures."""
    return float(f"{10**log10_lr:.2g}")


def format_checks(checks: Mapping[str, float], *, is_conservative: bool) -> str:
    """Return the sentences that list the log10 ratios in `checks` and name any omitted check."""
    if not checks:
        return "Its stability under cropping, exposure and compression was not checked."
    ratios = ", ".join(f"{check} {round_ratio(log10_lr):g}" for check, log10_lr in checks.items())
    text = f"The stability check gives: {ratios}."
    if is_conservative:
        text += " The most conservative is reported, or 1 if they support opposite hypotheses."
    else:
        text += (
            " The reference predates that check, so the ratio as measured is reported, or 1 if it "
            "is conclusive and a variant contradicts it; build the reference again."
        )
    if BRIGHTER not in checks:
        text += " Exposure and compression were not checked, because the scan is unavailable."
    return text
