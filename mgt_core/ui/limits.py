"""What a public app allows its visitors. The operator changes each with MGT_PUBLIC_ and its name in capitals."""

import os
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from mgt_core.contracts.settings import DEFAULT_EMBEDDER, DEFAULT_GENERATOR, Settings

PREFIX = "MGT_PUBLIC_"
SMALL_MODELS = (
    "EleutherAI/gpt-neo-125m",
    "openai-community/gpt2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    DEFAULT_GENERATOR,
    "distilbert/distilroberta-base",
    "FacebookAI/roberta-base",
    "openai-community/roberta-base-openai-detector",
    "google-t5/t5-small",
    "google/flan-t5-base",
    DEFAULT_EMBEDDER,
)


def split_at_commas(value: Any) -> Any:
    return [item for each in value.split(",") if (item := each.strip())] if isinstance(value, str) else value


class Limits(Settings):
    models: Annotated[tuple[str, ...], BeforeValidator(split_at_commas)] = SMALL_MODELS
    upload_mb: PositiveFloat = 20
    characters: PositiveInt = 50_000
    rows: PositiveInt = 5_000
    methods: PositiveInt = 16
    job_minutes: PositiveFloat = 10
    queue: PositiveInt = 32
    workspace_mb: PositiveFloat = 2_000
    expiry_minutes: PositiveFloat = 60

    @classmethod
    def from_environment(cls) -> Self:
        given = {k.removeprefix(PREFIX).lower(): v for k, v in os.environ.items() if k.startswith(PREFIX)}
        return cls.create(f"The {PREFIX} variables", **given)

    @property
    def upload_bytes(self) -> int:
        return int(self.upload_mb * 1e6)

    def describe(self) -> str:
        return (
            f"This is a shared server. It takes files of up to {self.upload_mb:g} MB and {self.rows:,} rows, texts of "
            f"up to {self.characters:,} characters, and jobs of up to {self.job_minutes:g} minutes. What you make is "
            f"private to this page, and is deleted after {self.expiry_minutes:g} idle minutes: download it before "
            "you leave or reload."
        )
