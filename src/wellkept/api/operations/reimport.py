"""Operations by which a repeated import follows the changes in its source."""

from wellkept.api.operation import Operation
from wellkept.operations.origin_reconciliation import ReconcileOrigins, RetireOrigins, reconcile_origins, retire_origins
from wellkept.operations.reimport import UpdateImported, update_imported

UPDATE_IMPORTED = Operation(
    "update_imported",
    UpdateImported,
    update_imported,
    "POST /v1/import/update",
    writes=True,
    doc="Before an import: move, edit or restore the records that earlier imports stored for these lines.",
)
RECONCILE_ORIGINS = Operation(
    "reconcile_origins",
    ReconcileOrigins,
    reconcile_origins,
    "POST /v1/import/reconcile",
    writes=True,
    doc="After an import: remove the imported links that its source no longer has, and list the other memories' refs.",
)
RETIRE_ORIGINS = Operation(
    "retire_origins",
    RetireOrigins,
    retire_origins,
    "POST /v1/import/retire",
    writes=True,
    doc="Soft-delete imported memories that were removed from their source.",
)
