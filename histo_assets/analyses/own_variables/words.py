"""The words that people fill a column with. These lists are model-labelled."""

import re


def _words(text: str) -> list[str]:
    return [word.replace("_", " ") for word in text.split()]


YES = _words("yes y true t 1 + pos positive present x ja oui si")
NO = _words("no n false f 0 - neg negative absent nein non")
DIED = [*YES, *_words("dead died deceased death event 1:deceased relapse recurred progressed")]
CENSORED = [*NO, *_words("alive living censored 0:living survived no_event lost lost_to_follow-up")]
REFERENCES = _words(
    "control controls ctrl placebo vehicle sham untreated healthy normal wt wild_type wildtype "
    "wild-type never "
    "never_smoker never_smoked never-smoker non-smoker nonsmoker non_smoker none no absent "
    "negative baseline pre "
    "before female"
)
"""Best first."""

_SCALES = [
    [rank.split("/") for rank in _words(scale)]
    for scale in (
        "none/no/absent/nil/normal/negative trace/minimal/very_mild mild/slight/weak moderate/mod "
        "marked/strong "
        "severe very_severe",
        "none/no/never very_low low/light/little medium/moderate/intermediate/mid/normal "
        "high/heavy very_high",
        "never rarely/seldom sometimes/occasionally/monthly often/frequently/weekly always/daily",
        "underweight normal overweight obese",
        "well moderate/moderately poor/poorly undifferentiated",
        "poor fair good very_good excellent",
        "0/-/neg/negative + ++ +++ ++++",
        "screening baseline/pre/before/first mid/during "
        "post/after/second/follow-up/followup/follow_up end/final/last",
    )
]
_ROMAN = {name: value for value, name in enumerate(["0", "i", "ii", "iii", "iv", "v", "vi"])}
_NUMBERED = re.compile(r"(?:(?:grade|stage|score|class|nyha|ckd|g|f|p?[tn]|v|visit)\s*)?(\d|[iv]+)[abc+]?")


def ranks_of(levels: list[str]) -> dict[str, int] | None:
    """By level, its place in an order, if the levels have one."""
    numbered = {level: _NUMBERED.fullmatch(level.lower()) for level in levels}
    steps = {
        level: found[1]
        for level, found in numbered.items()
        if found and (found[1].isdigit() or found[1] in _ROMAN)
    }
    if len(steps) == len(levels):
        return {level: int(_ROMAN.get(step, step)) for level, step in steps.items()}
    for scale in _SCALES:
        places = {word: place for place, words in enumerate(scale) for word in words}
        if all(level.lower() in places for level in levels):
            used = sorted({places[level.lower()] for level in levels})
            return {level: used.index(places[level.lower()]) for level in levels}
    return None
