"""Types that tell a model how to decide, and the evidence for what it decided. `> import: decisions` gives the same."""

from kedi_lang.model.decisions import BooleanCriteria, ChoiceCriteria, Probability, Rubric
from kedi_lang.runtime.evidence import DecisionInfo, capture_decisions, decision_info

__all__ = [
    "BooleanCriteria",
    "ChoiceCriteria",
    "DecisionInfo",
    "Probability",
    "Rubric",
    "capture_decisions",
    "decision_info",
]
