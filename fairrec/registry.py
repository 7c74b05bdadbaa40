"""The models and criteria that settings can name, each with the class that implements it.

A class is imported on first use, so that checking settings loads no numerical library.
"""

from pkgutil import resolve_name

lazy from fairrec.criteria.interface import Criterion
lazy from fairrec.models.interface import TrainableModel

MODELS: dict[str, str] = {
    "blend": "fairrec.models.blend.model:Blend",
    "factors": "fairrec.models.factors.model:FactorModel",
}
CRITERIA: dict[str, str] = {
    "demographic_parity": "fairrec.criteria.demographic_parity:DemographicParity",
    "equal_opportunity": "fairrec.criteria.equal_opportunity:EqualOpportunity",
    "selection_rate": "fairrec.criteria.selection_rate:SelectionRate",
    "exposure": "fairrec.criteria.exposure:Exposure",
    "item_value": "fairrec.criteria.item_value:ItemValue",
    "quality": "fairrec.criteria.quality:Quality",
}


def model_class(kind: str) -> type[TrainableModel]:
    found: type[TrainableModel] = resolve_name(MODELS[kind])
    return found


def criterion_class(name: str) -> type[Criterion]:
    found: type[Criterion] = resolve_name(CRITERIA[name])
    return found
