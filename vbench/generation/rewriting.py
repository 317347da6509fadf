"""Rewrite prompts for the generator, through an OpenAI-compatible endpoint or from a file of ready rewrites."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from vbench import files
from vbench.errors import InputError, VideoError, reason_for
from vbench.generation.settings import GenerationSettings
from vbench.suite.rewrite_files import read_rewrites
from vbench.suite.samples import Prompt, tidy

INSTRUCTION = (
    "Expand the user's text into a prompt for a text-to-video model. Keep every object, count, colour, position, "
    "action, style and camera move that it names, and add none that conflicts with them. Add concrete detail of "
    "appearance, light and motion, in one paragraph of at most 100 words. Answer with that paragraph alone."
)
TIMEOUT = 120.0
RETRIES = 4


def pair_rewrites(
    settings: GenerationSettings, prompts: Sequence[Prompt], output_path: Path
) -> tuple[GenerationSettings, list[str]]:
    """Check `settings.rewrite_file`, and return settings whose file pairs each prompt with its rewrite, and notes.

    Rewrites that go by row are saved as pairs, so that the generator's fingerprint covers the order of the prompts.
    """
    if settings.rewrite_file is None:
        return settings, []
    rewrites = read_rewrites(settings.rewrite_file, prompts)
    if rewrites.is_positional:
        pairs = [{"prompt": prompt, "rewritten": text} for prompt, text in sorted(rewrites.texts.items())]
        path = output_path.absolute() / "records" / "paired_rewrites" / f"{files.value_hash(pairs)[:16]}.json"
        files.write_text(path, json.dumps(pairs, indent=1))
        settings = replace(settings, rewrite_file=path)
    return settings, rewrites.notes


def rewriter(settings: GenerationSettings, output_path: Path) -> Callable[[str], str] | None:
    """Return the function that rewrites a prompt, or None if prompts are not rewritten."""
    if settings.rewrite_file:
        return _Ready(settings.rewrite_file)
    return _Endpoint(settings.rewrite_model, output_path) if settings.rewrite_model else None


class _Ready:
    def __init__(self, path: Path) -> None:
        self._path, self._rewrites = path, read_rewrites(path).texts

    def __call__(self, prompt: str) -> str:
        if tidy(prompt) not in self._rewrites:
            raise VideoError(f"{self._path} has no rewrite of its prompt")
        return self._rewrites[tidy(prompt)]


class _Endpoint:
    def __init__(self, model: str, output_path: Path) -> None:
        try:
            import openai
        except ImportError:
            raise InputError(
                '--rewrite_model needs the openai package: pip install ".[rewrite]" in the checkout.'
            ) from None
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not self._key and not os.environ.get("OPENAI_BASE_URL"):
            raise InputError("--rewrite_model needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own.")
        self._client = openai.OpenAI(api_key=self._key or "none", timeout=TIMEOUT, max_retries=RETRIES)
        self._model, self._folder = model, output_path / "records" / "rewrites"
        self._failures: dict[str, str] = {}

    def __call__(self, prompt: str) -> str:
        """The lock makes the samples of one prompt, on whichever ranks, share one answer."""
        path = self._folder / f"{files.value_hash([self._model, INSTRUCTION, prompt])}.jsonl"
        self._folder.mkdir(parents=True, exist_ok=True)
        with files.lock(path):
            if not path.exists():
                files.write_text(path, json.dumps({"prompt": prompt, "rewritten": self._ask(prompt)}) + "\n")
        return read_rewrites(path).texts[tidy(prompt)]

    def _ask(self, prompt: str) -> str:
        if prompt not in self._failures:
            try:
                choice = self._client.chat.completions.create(
                    model=self._model,
                    messages=[{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": prompt}],
                ).choices[0]
                if choice.finish_reason in ("length", "content_filter"):
                    raise VideoError(f"the answer was cut off ({choice.finish_reason})")
                if text := (choice.message.content or "").strip():
                    return self._without_key(text)
                raise VideoError("the answer was empty")
            except Exception as error:
                self._failures[prompt] = self._without_key(reason_for(error))[:300]
        raise VideoError(f"its prompt could not be rewritten: {self._failures[prompt]}")

    def _without_key(self, text: str) -> str:
        """Servers quote the key in their errors. Short ones, like vLLM's "EMPTY", are placeholders and also words."""
        return text.replace(self._key, "[key]") if len(self._key) > 7 else text
