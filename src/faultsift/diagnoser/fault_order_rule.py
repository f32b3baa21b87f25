"""A rule that requires a label to be consistent with the evidence at the bearing fault orders.

Only models from format 1 files have it. Later ones learn a `PhysicsCheck` instead.

Some defects produce no peak at their fault order. A classifier assigns those recordings, and those
of healthy machines, to the class with the weakest evidence in training, and its probabilities do
not reflect that. It also assigns a defect that it was not trained on to a known class.
"""

from typing import ClassVar

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.evaluation.aggregation import compute_group_medians
from faultsift.models.fitted.base import Fitted, IntArray

#: An order contradicts a class if its evidence exceeds both the detection threshold and that of
#: the class's orders by this margin, which corresponds to about a third more dB.
_CONTRADICTION_MARGIN = 0.3


class FaultOrderRule(Fitted):
    """The fault orders that are expected for each class."""

    kind = "signature"
    shapes: ClassVar = {"columns": "orders", "needed": "classes", "usual": "classes orders"}
    #: The indices of the fault-order evidence columns.
    columns: IntArray
    #: The detection threshold for the evidence.
    level: float
    #: 1 for each class that is a bearing defect, and so requires a detected order.
    needed: IntArray
    #: 1 for each order that is dominant in some training recordings of the class.
    usual: IntArray

    def apply(self, values: Floats) -> Floats:
        """Return each order's evidence minus `level`. A missing value counts as no evidence."""
        return np.nan_to_num(values[:, self.columns]) - self.level

    def find_contradictions(self, values: Floats, cases: Indices, labels: Indices) -> np.ndarray:
        """Return for each case whether a required order is absent or another one is dominant."""
        evidence = np.column_stack(
            [compute_group_medians(column, cases) for column in self.apply(values).T]
        )
        max_evidence = evidence.max(axis=1)
        label_evidence = (evidence * self.usual[labels]).max(axis=1)
        lacks_required_order = (self.needed[labels] > 0) & (max_evidence < 0)
        has_other_order = max_evidence > label_evidence.clip(0) + _CONTRADICTION_MARGIN
        return lacks_required_order | has_other_order
