"""Operations on several memories at once."""

from wellkept.api.operation import Operation
from wellkept.extraction.save_many import SaveMany, save_many

SAVE_MANY = Operation(
    "save_many",
    SaveMany,
    save_many,
    "POST /v1/memories/batch",
    writes=True,
    doc="Save up to 1,000 memories in one transaction: all of them, or none.",
)
