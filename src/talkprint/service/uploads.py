"""Uploaded files, in the forms that reach another process."""

import asyncio
import io
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

DEFAULT_FILENAME = "upload"
MAX_TEXT_BYTES = 16 << 20  # of a transcript or an RTTM file


@dataclass(frozen=True)
class Upload:
    """The client's file name appears in results and messages, and is never used as a path."""

    filename: str
    content: bytes | Path

    def open(self) -> BinaryIO:
        file = (
            io.FileIO(self.content) if isinstance(self.content, Path) else io.BytesIO(self.content)
        )
        file.name = self.filename
        return file


async def read_upload(file: UploadFile) -> Upload:
    return Upload(file.filename or DEFAULT_FILENAME, await file.read())


async def read_text_upload(file: UploadFile) -> Upload:
    """Raises HTTPException 413 above MAX_TEXT_BYTES."""
    if (file.size or 0) > MAX_TEXT_BYTES:
        message = f"{file.filename} is over {MAX_TEXT_BYTES >> 20} MB, the limit for a text file."
        raise HTTPException(413, message)
    return await read_upload(file)


async def save_upload(file: UploadFile, resources: ExitStack) -> Upload:
    """Copy a large upload to a temporary file of mode 0600, which `resources` deletes."""
    copy = tempfile.NamedTemporaryFile(prefix="talkprint-", delete_on_close=False)  # noqa: SIM115
    resources.enter_context(copy)
    await asyncio.to_thread(shutil.copyfileobj, file.file, copy)
    copy.close()
    return Upload(file.filename or DEFAULT_FILENAME, Path(copy.name))
