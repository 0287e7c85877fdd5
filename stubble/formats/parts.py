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
        return [self.text_part(content)] if isinstance(content, str) else list(content or ())

    def block(self, part: Json) -> Block:
        text = self.text_of(part)
        return Block("other", opaque=unmarked(part)) if text is None else Block("text", text)

    def result(self, content: Any, **fields: Any) -> Block:
        texts, images, others = [], [], []
        for part in self.listed(content):
            if (text := self.text_of(part)) is not None:
                texts.append(text)
            elif (image := self.image_of(part)) and "\n" not in image:
                images.append(image)
            else:
                others.append(unmarked(part))
        fields |= {"images": tuple(images), "attachments": tuple(filter(_is_attachment, others))}
        return Block("result", "\n".join(texts), opaque=others or None, **fields)

    def with_text_added(self, message: Json, text: str) -> Json:
        return {**message, "content": [*self.listed(message["content"]), self.text_part(text)]}

    def with_texts(self, content: Any, changes: Changes, first: int = 0) -> Any:
        """A message's own content, with new text in some of its parts. `first` is the index of the first part."""
        if isinstance(content, str):
            return changes[first].value if first in changes else content
        return changed(content, changes, lambda part, change: {**part, "text": change.value}, first)

    def replaced(self, content: Any, change: Change) -> Any:
        """Only what was stored is replaced. The new text takes the place, and any marker, of what it stands for."""
        if not isinstance(content, list):
            return change.value
        new = self.text_part(change.value)
        kept: list[Json] = []
        for part in content:
            is_inline_image = (image := self.image_of(part)) and "\n" not in image
            goes = "images" in change.of if is_inline_image else "attachments" in change.of and _is_attachment(part)
            if self.text_of(part) is None and not goes:
                kept.append(part)
                continue
            new.update({name: part[name] for name in ("cache_control", "prompt_cache_breakpoint") if name in part})
            if not any(other is new for other in kept):
                kept.append(new)
        return kept or [new]


def changed(
    parts: Sequence[Json], changes: Changes, apply: Callable[[Json, Change], Json], first: int = 0
) -> list[Json]:
    """`parts` are a message's blocks from index `first` on."""
    return [
        apply(part, changes[index]) if index in changes else part
        for index, part in enumerate(parts, first)
        if changes.get(index) is not REMOVAL
    ]


def _is_attachment(part: Json) -> bool:
    return not _ATTACHMENTS.isdisjoint([part["type"]] if "type" in part else part)


def split_data_url(url: str) -> tuple[str, str]:
    """The media type and the base64 text."""
    header, _, data = url.partition(",")
    return header.removeprefix("data:").removesuffix(";base64"), data
