"""Masks every run parameter whose value is not plainly harmless."""

import re

_MAX_TEXT_LENGTH, _MAX_WORD_LENGTH = 40, 30
# Random letters change case about every second character.
_MIN_MEAN_WORD_LENGTH = 5

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CREDENTIAL_SUBSTRING = re.compile(r"passw|passphrase|passcode|pswd|pwd|secret|credential", re.I)
_CREDENTIAL_WORD = re.compile(
    r"\w*(?:pass|pw|auth)|creds?|pin|t?otp|mfa|pat|psk|sas|jwt|sig|signature|hmac|salt|bearer"
    r"|cookies?|session(?:id)?|authori[sz]ation|authentication|login|dsn|conn|connection"
)
# "key" and "token" name a credential unless an adjacent word makes them a model's term.
_AMBIGUOUS_WORD = re.compile(r"\w*(?:key|token)s?(?:id)?")
_MODEL_PREFIX = re.compile(
    r"pad|bos|eos|unk|sep|cls|mask|special|start|end|stop|max|min|num|n|new|per|total"
    r"|label|input|output|target|text|image|metric|monitor|sort"
)
_MODEL_SUFFIX = re.compile(r"dims?|size|len|length|count|heads|dropout|budget|limit|pooling|per")

_NUMBER = r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|nan)"
_NUMBERS = re.compile(rf"{_NUMBER}|[\[(](?:{_NUMBER}(?:, ?{_NUMBER})*,?)?[\])]", re.I)
_SPECIAL_TOKEN = re.compile(r"\[[A-Z]{1,8}\]|</?\|?[a-z_]{1,16}\|?>")
_SEPARATOR = re.compile(r"[-_.+]")
# Random strings alternate between letters, digits and cases more often than these allow.
_WORD = re.compile(
    r"\d{0,4}[a-z]{0,16}(?:[A-Z]{1,5}[a-z]{1,16}){0,4}[A-Z]{0,8}(?:\d{1,4}[A-Za-z]?)?"
)
_PHRASE = re.compile(r"[A-Za-z]+(?: (?:[A-Za-z]+|\d{1,4})){1,2}")
_TOKEN_PREFIX = re.compile(
    r"\b(?:hf_|[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox\w-|dapi|AKIA|ASIA|AIza|eyJ)[\w.-]{12,}"
)


def is_harmless_parameter(name: str, value: str) -> bool:
    """Return whether the `value` of the run parameter `name` may be shown.

    Booleans, None and "" always may. Numbers, lists of numbers and short words may unless `name` is
    a credential's. Nothing else may: no command, path, URI or nested configuration.
    """
    if value.lower() in ("true", "false", "none", ""):
        return True
    return not _is_credential_name(name) and bool(_NUMBERS.fullmatch(value) or _is_word(value))


def _is_credential_name(name: str) -> bool:
    """Return whether the words in a parameter's `name` suggest that it holds a secret."""
    words = ["", *(word.lower() for word in _NAME_WORD.findall(name)), ""]
    return bool(_CREDENTIAL_SUBSTRING.search(name)) or any(
        _CREDENTIAL_WORD.fullmatch(word)
        or (
            _AMBIGUOUS_WORD.fullmatch(word)
            and not (_MODEL_PREFIX.fullmatch(previous) or _MODEL_SUFFIX.fullmatch(following))
        )
        for previous, word, following in zip(words, words[1:], words[2:], strict=False)
    )


def _is_word(value: str) -> bool:
    """Return whether `value` is a short name, such as "adamw", "bert-base-uncased" or "[PAD]"."""
    if len(value) > _MAX_TEXT_LENGTH or _TOKEN_PREFIX.search(value):
        return False
    if _SPECIAL_TOKEN.fullmatch(value):
        return True
    if len(_NAME_WORD.findall(value)) > max(3, len(value) / _MIN_MEAN_WORD_LENGTH):
        return False
    parts = value.split() if _PHRASE.fullmatch(value) else _SEPARATOR.split(value)
    # In "Bearer abc" or "password-abc", one part labels another as a credential.
    if len(parts) > 1 and _is_credential_name(value):
        return False
    return all(len(part) <= _MAX_WORD_LENGTH and _WORD.fullmatch(part) for part in parts)


class ParameterMasker:
    """Replaces each value that is not harmless with a numbered mask, such as "*** (2)".

    Equal values of one parameter get equal masks, so runs can still be grouped and compared.
    """

    def __init__(self) -> None:
        self._indices: dict[str, dict[str, int]] = {}

    def mask_value(self, name: str, value: object) -> str:
        """Return `value` as text if it is harmless for the parameter `name`, else its mask."""
        text = str(value)
        if is_harmless_parameter(name, text):
            return text
        indices = self._indices.setdefault(name, {})
        return f"*** ({indices.setdefault(text, len(indices) + 1)})"
