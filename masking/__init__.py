"""Pressure bands, the choice of what to mask, and structured stubs. Values in, a plan out."""

from masking.kinds import Kind, classify, is_excluded, is_instructions, matches
from masking.names import name_set, names, names_line
from masking.one_call import mask
from masking.passages import Passage, recap_text
from masking.planning import is_due, plan_batch, plan_forced_batch, settled_prefix
from masking.policy import Bands, Batch, Cache, Item, Policy, Prompt
from masking.process import process_text
from masking.recap import choose_names, choose_work
from masking.result import Result
from masking.stubs import Describe, fragments, origin, stub, stub_arguments, title, without_fragments
from masking.work import work_after

__all__ = [
    "Bands",
    "Batch",
    "Cache",
    "Describe",
    "Item",
    "Kind",
    "Passage",
    "Policy",
    "Prompt",
    "Result",
    "choose_names",
    "choose_work",
    "classify",
    "fragments",
    "is_due",
    "is_excluded",
    "is_instructions",
    "mask",
    "matches",
    "name_set",
    "names",
    "names_line",
    "origin",
    "plan_batch",
    "plan_forced_batch",
    "process_text",
    "recap_text",
    "settled_prefix",
    "stub",
    "stub_arguments",
    "title",
    "without_fragments",
    "work_after",
]
