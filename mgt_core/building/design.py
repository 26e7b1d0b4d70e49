"""What Build's three kinds of data have in common: a `Design` plans each partner, screens its parts and joins them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from mgt_core.building.prompts import STYLES, Excerpt
from mgt_core.building.variants import Variant
from mgt_core.contracts import Prompt, Record, Written
from mgt_core.contracts.digests import derive_seed


@dataclass
class Part:
    """What one reply is to supply: a whole text, or one passage of a mixed text."""

    instruction: str
    excerpt: Excerpt
    """The human text that it stands for, and what leads up to that."""
    continues: bool = False
    """Whether a model that can go on from the excerpt's opening directly is made to."""
    start: int = 0
    """Where the passage that it replaces begins."""
    attempt: int = 1
    text: str | None = None
    reply: Written | None = None


@dataclass
class Partner:
    """One variant's attempts at one human text."""

    source: Record
    variant: Variant
    excerpt: Excerpt
    parts: list[Part]
    given_up: bool = False

    @property
    def wanted(self) -> list[Part]:
        return [] if self.given_up else [part for part in self.parts if part.text is None]

    @property
    def is_written(self) -> bool:
        return all(part.text is not None for part in self.parts)

    @property
    def text(self) -> str:
        """The text of a partner that has one part."""
        [part] = self.parts
        return part.text or ""

    def prompt(self, part: Part, attempt: int | None = None) -> Prompt:
        variant, sampling = self.variant, asdict(self.variant.sampling)
        settings = (variant.seed, self.source.text, variant.task, sampling, variant.max_words)
        seed = derive_seed("build", *settings, attempt or part.attempt, *([part.start] if part.start else []))
        return Prompt(
            text=f"{style} {part.instruction}" if (style := STYLES[variant.style]) else part.instruction,
            style=style,
            origin="",
            seed=seed,
            as_long_as=part.excerpt.rest,
            opening=part.excerpt.opening if part.continues else "",
            # A chat model that finds a long opening in its own reply takes it for finished, and comments on it.
            continues=part.start > 0,
            **sampling,
        )

    def record(self, text: str) -> Record:
        """A record with the source's origin, and nothing else that describes the human text."""
        return replace(self.source, text=text, meta={}, author_class=None, machine_share=None, spans=())


@dataclass(frozen=True)
class Design(ABC):
    """One kind of data set. The `partners` that its methods take are written, and share one excerpt."""

    min_words: int

    @abstractmethod
    def plan(self, human: Record, variant: Variant) -> Partner:
        """What to ask for. It raises `Refusal` for a human text that does not suit."""

    @abstractmethod
    def accept(self, partner: Partner, part: Part, text: str) -> str:
        """What is kept of a stripped reply. It raises `Refusal` for one that must not get into a record."""

    def misfits(self, partners: Sequence[Partner]) -> Iterator[tuple[Partner, Part, str]]:
        """The parts that must be written again because the whole does not match the human text, with the reason."""
        yield from ()

    @abstractmethod
    def records(self, partners: Sequence[Partner]) -> tuple[Record, list[Record]]:
        """The human text as it is stored, and each partner's. The builder adds ids, labels and settings."""
