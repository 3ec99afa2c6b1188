"""The files that a user sends with a task, made fit for the log and the model."""

from collections.abc import Sequence

from events.values import Attachment
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.rules.limits import MAX_TASK_BYTES
from projections.views.display import brief
from projections.wire.api import MAX_UPLOAD_BYTES, MAX_UPLOADS, Upload
from tools.files import images, text
from tools.tool import ToolError


def prepare(uploads: Sequence[Upload], sender: Sender) -> tuple[Attachment, ...]:
    """Blocks, since it may scale images."""
    if len(uploads) > MAX_UPLOADS:
        raise BadInput(f"A message takes at most {MAX_UPLOADS} attachments.")
    if sum(len(upload.data) for upload in uploads) > MAX_UPLOAD_BYTES:
        raise BadInput(f"The attachments are over {MAX_UPLOAD_BYTES:,} bytes together.")
    prepared = tuple(_one(upload, sender) for upload in uploads)
    if sum(len(attachment.text.encode()) for attachment in prepared) > MAX_TASK_BYTES:
        raise BadInput(
            f"The attached text is over {MAX_TASK_BYTES:,} bytes. "
            "Put it in the project, and name the file."
        )
    return prepared


def _one(upload: Upload, sender: Sender) -> Attachment:
    name, data = brief(sender.masked(upload.name)) or "attachment", upload.data
    if images.is_image(data):
        try:
            return Attachment(name, image=images.show_image(data, name).image)
        except ToolError as error:
            raise BadInput(str(error)) from None
    neither = BadInput(f"{name} is neither text nor a PNG, JPEG, GIF or WebP image.")
    if data.startswith(b"%PDF-"):
        raise neither
    try:
        content = text.encoding_of(data, name).decode(data)
    except ToolError:
        raise neither from None
    return Attachment(name, sender.masked(text.readable(text.plain(content))))
