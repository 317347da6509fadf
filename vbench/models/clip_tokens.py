"""CLIP's tokenizer, built from its published list of merges."""

import gzip
import html
from functools import cache
from pathlib import Path

import ftfy
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

START, END = 49406, 49407

_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def tokenize(text: str, vocabulary: Path) -> list[int]:
    clean = " ".join(html.unescape(html.unescape(ftfy.fix_text(text))).split()).lower()
    return [START, *_tokenizer(vocabulary).encode(clean).ids, END]


@cache
def _tokenizer(vocabulary: Path) -> Tokenizer:
    characters = sorted(pre_tokenizers.ByteLevel.alphabet())
    lines = gzip.decompress(vocabulary.read_bytes()).decode().split("\n")[1 : 1 + START - 2 * len(characters)]
    merges = [(left, right) for left, right in map(str.split, lines)]
    pieces = [*characters, *(f"{character}</w>" for character in characters), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges, end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORDS), "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer
