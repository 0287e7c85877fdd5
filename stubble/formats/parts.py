"""Content that is a string or a list of parts, as every format has it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cachestake import unmarked
from stubble.formats.neutral import REMOVAL, Block, Change, Changes
from stubble.formats.plain import Json

# By `type`, or by key where a format's parts have no type.
_ATTACHMENTS = {
    *("document", "file", "input_file", "search_result", "searchResult"),
    *("image", "image_url", "input_image", "video", "video_url"),
}


@dataclass(frozen=True)
class Parts:
    """How one format writes text and inline images."""

    text_of: Callable[[Json], str | None]
    image_of: Callable[[Json], str | None]
    text_part: Callable[[str], Json]

    def listed(self, content: Any) -> list[Json]:
        if isinstance(content, str):
            return [self.text_part(content)]
        return list(content or ())

    def block(self, part: Json) -> Block:
        text = self.text_of(part)
        if text is None:
            return Block("other", opaque=unmarked(part))
        return Block("text", text)

    def result(self, content: Any, **fields: Any) -> Block:
        texts, images, others = [], [], []
        for part in self.listed(content):
            if (text := self.text_of(part)) is not None:
                texts.append(text)
            elif image := self._inline_image(part):
                images.append(image)
            else:
                others.append(unmarked(part))
        fields |= {"images": tuple(images), "attachments": tuple(filter(_is_attachment, others))}
        return Block("result", "\n".join(texts), opaque=others or None, **fields)

    def with_text_added(self, message: Json, text: str) -> Json:
        return {**message, "content": [*self.listed(message["content"]), self.text_part(text)]}

    def with_texts(self, content: Any, changes: Changes, first: int = 0) -> Any:
        """A message's own content, with new text in some of its parts. `first` is the index of the first part."""
        if not isinstance(content, str):
            return changed(content, changes, lambda part, change: {**part, "text": change.value}, first)
        if first in changes:
            return changes[first].value
        return content

    def replaced(self, content: Any, change: Change) -> Any:
        """Only what was stored is replaced. The new text takes the place, and any marker, of what it stands for."""
        if not isinstance(content, list):
            return change.value
        new = self.text_part(change.value)
        kept: list[Json] = []
        for part in content:
            if not self._was_stored(part, change):
                kept.append(part)
                continue
            new.update({name: part[name] for name in ("cache_control", "prompt_cache_breakpoint") if name in part})
            if not any(other is new for other in kept):
                kept.append(new)
        return kept or [new]

    def _was_stored(self, part: Json, change: Change) -> bool:
        if self.text_of(part) is not None:
            return True
        if self._inline_image(part):
            return "images" in change.of
        return "attachments" in change.of and _is_attachment(part)

    def _inline_image(self, part: Json) -> str | None:
        """Images are stored one to a line, so one with a line break in it counts as an attachment."""
        image = self.image_of(part)
        if image and "\n" not in image:
            return image
        return None


def changed(
    parts: Sequence[Json], changes: Changes, apply: Callable[[Json, Change], Json], first: int = 0
) -> list[Json]:
    """`parts` are a message's blocks from index `first` on."""
    kept = []
    for index, part in enumerate(parts, first):
        if index not in changes:
            kept.append(part)
        elif changes[index] is not REMOVAL:
            kept.append(apply(part, changes[index]))
    return kept


def _is_attachment(part: Json) -> bool:
    if "type" in part:
        return part["type"] in _ATTACHMENTS
    return any(key in _ATTACHMENTS for key in part)


def split_data_url(url: str) -> tuple[str, str]:
    """The media type and the base64 text."""
    header, _, data = url.partition(",")
    return header.removeprefix("data:").removesuffix(";base64"), data
