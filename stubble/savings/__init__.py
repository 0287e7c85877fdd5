"""What a conversation's calls cost, and what they would have cost the other way. Only `stored` does I/O."""

from stubble.savings.estimate import savings_by_call
from stubble.savings.totals import Savings

__all__ = ["Savings", "savings_by_call"]
