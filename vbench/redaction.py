"""Replace tokens and URL credentials with their hashes, so that results can be committed and shared."""

import hashlib
import re
from typing import Any
from urllib.parse import unquote

_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:(?P<credentials>[^\s/]+)@)?[^\s?]*(?:\?(?P<query>[^\s'\"]+))?", re.I)
_SECRET_NAME = re.compile(
    r"(token|secret|passw(or)?d|passphrase|credential|signature|authorization|apikey|cookie)s?(?![a-z])"
    r"|(?<![a-z])(key|auth|pass|pwd|pat|sas|sig)s?(?![a-z])"
)
# A token is also recognised by its form, whatever its argument is called.
_KNOWN_TOKEN = re.compile(r"\b(hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|Bearer )[\w.~+/=-]{8,}")
_OPAQUE_TEXT = re.compile(r"(?=.*[0-9][A-Za-z]+[0-9])[A-Za-z0-9+=]{24,}")
_HASHED = re.compile(r"sha256:[0-9a-f]{12}")
_MIN_SECRET_LENGTH = 6  # shorter values also occur in unrelated text

_secrets: set[str] = set()


def redact_value(value: Any, is_secret: bool = False) -> Any:
    """Return a JSON value with every secret hashed. `redact_text` replaces the same secrets from then on."""
    if isinstance(value, dict):
        return {name: redact_value(item, is_secret or _is_secret_name(name)) for name, item in value.items()}
    if isinstance(value, list):
        flags = [None, *value]  # as in ["--token", "abc"]
        return [
            redact_value(item, is_secret or _is_secret_flag(flag)) for flag, item in zip(flags, value, strict=False)
        ]
    if not isinstance(value, str) or not value:
        return value
    if is_secret or _OPAQUE_TEXT.fullmatch(value):
        _secrets.add(value)
        return _hash_secret(value)
    register_secrets(value)
    return redact_text(value)


def register_secrets(text: str) -> None:
    """Remember the tokens and URL credentials in `text`, because error messages may quote them without the URL."""
    _secrets.update(match[0] for match in _KNOWN_TOKEN.finditer(text))
    assignments = re.findall(r"([\w-]+)=([^\s&;]+)", text)
    _secrets.update(unquote(value) for name, value in assignments if _is_secret_name(name))
    for url in _URL.finditer(text):
        if url["credentials"]:
            _secrets.add(url["credentials"].rpartition(":")[2])


def redact_text(text: str) -> str:
    """Return `text` with the credentials and query of each URL, and each registered secret, hashed."""
    text = _URL.sub(_redact_url, text)
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, _hash_secret(secret))
    return text


def _redact_url(url: re.Match[str]) -> str:
    text = url[0]
    if url["query"]:
        text = text.removesuffix(url["query"]) + _hash_secret(url["query"])
    if url["credentials"]:
        text = text.replace(f"//{url['credentials']}@", f"//{_hash_secret(url['credentials'])}@", 1)
    return text


def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_SECRET_NAME.search(words))


def _is_secret_flag(item: Any) -> bool:
    return isinstance(item, str) and item.startswith("--") and "=" not in item and _is_secret_name(item)


def _hash_secret(secret: str) -> str:
    if _HASHED.match(secret):
        return secret
    return "sha256:" + hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()[:12]
