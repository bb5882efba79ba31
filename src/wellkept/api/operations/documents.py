"""Operations on memories that are addressed by path."""

from wellkept.api.operation import Operation
from wellkept.operations.documents import ReadDocuments, WriteDocuments, read_documents, write_documents

WRITE_DOCUMENTS = Operation(
    "write_documents",
    WriteDocuments,
    write_documents,
    "POST /v1/documents/write",
    writes=True,
    doc="Create, replace and delete up to 1,000 documents by path, in one transaction.",
)
READ_DOCUMENTS = Operation(
    "read_documents",
    ReadDocuments,
    read_documents,
    "POST /v1/documents/read",
    writes=False,
    is_search=True,
    doc="Read documents by path or prefix, optionally in the order of their relevance to a query.",
)
