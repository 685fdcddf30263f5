"""Column names that suggest a role. They drive ambiguity checks, and never assign the role."""

import re

_PREFIX = r"(?:i|n|is|was|the|task|cur|curr|current|num)?"
_SUFFIX = (
    r"(?:n|no|nr|nb|num|number|id|idx|ind|index|count|counter|code|name|label|flag"
    r"|list|loop|this|rep|cycle|sample){0,4}"
)
_GAME = "block|blk|session|sess|ses|round|run|game|episode|problem|casino|day|visit"
_CUE = (
    "context|ctx|cue|pair|pairing|stimulus|stimuli|stim|symbol|image|img|picture|fractal|type|state"
    "|condition|cond|valence"
)
_SYNONYMS = {
    "subject": (
        "subject|subj|sub|sbj|participant|part|ppt|pp|person|patient|worker|prolific|user|vp|p|s"
        "|id|pid|uid|prolificpid"
    ),
    "condition": "condition",
    "context": f"(?:trial)?(?:{_CUE}){{1,2}}(?:set)?",
    "game": _GAME,
    "trial": f"(?:{_GAME}|sub)?(?:trial|trl)s?(?:(?:in|within|of)?(?:{_GAME})|thistrial)?",
    "loss": "loss|losse|punish|punishment|punished|penalty|penaltie",
    "forced": "(?:forced?|instructed|free)(?:choice|trial)?",
}
# Names that are also common for other roles: "nr" may be the trial number.
_GENERIC_SYNONYMS = {"subject": "nr|no|num|number|code|name"}


def suggests_role(column: str, role: str, *, include_generic: bool = True) -> bool:
    """Return whether the name `column` is a synonym of `role`, ignoring case and punctuation.

    Pass ``include_generic=False`` where a match disables a check instead of raising an error.
    """
    stems = _SYNONYMS[role]
    if include_generic and role in _GENERIC_SYNONYMS:
        stems = f"{stems}|{_GENERIC_SYNONYMS[role]}"
    name = re.sub(r"[\W_]", "", column.casefold())
    return len(name) > 1 and re.fullmatch(f"{_PREFIX}(?:{stems})s?{_SUFFIX}", name) is not None
