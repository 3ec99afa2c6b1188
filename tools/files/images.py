"""An image stays in M for good, so only one that the model's server will take may enter it."""

import base64
import io
import re

from events.blobs import blob_id
from events.values import Image
from tools.tool import Outcome, ToolError

MAX_SIDE_PIXELS = 1568  # servers scale larger ones down, and refuse some
MAX_SENT_BYTES = 1_000_000
MAX_PIXELS = 50_000_000

_MAGIC = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


def is_image(data: bytes) -> bool:
    return _MAGIC.match(data) is not None


def show_image(data: bytes, path: str) -> Outcome:
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        image: Pillow.Image = Pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        if image.width * image.height > MAX_PIXELS:
            raise ToolError(f"{path} has over {MAX_PIXELS:,} pixels. Scale it down first.")
        image.load()
    except (OSError, SyntaxError, ValueError, Pillow.DecompressionBombError):
        raise ToolError(f"{path} is a damaged image, or too large a one.") from None
    seen = {path: blob_id(data)}
    text = f"{path}: image, {image.width}x{image.height}"
    kind = (image.format or "").lower()
    if max(image.size) > MAX_SIDE_PIXELS or len(data) > MAX_SENT_BYTES or kind == "mpo":
        image = ImageOps.exif_transpose(image).convert("RGBA")
        image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
        flat = Pillow.new("RGB", image.size, "white")
        flat.paste(image, mask=image)
        flat.save(scaled := io.BytesIO(), "JPEG", quality=85)
        data, kind = scaled.getvalue(), "jpeg"
        text += f", shown at {image.width}x{image.height}"
    return Outcome(text, image=Image(f"image/{kind}", base64.b64encode(data).decode()), seen=seen)
