"""The prompt check: the requested words were said, and where. See docs/threats.md."""

from talkprint.pad.prompt.check import (
    DEFAULT_DIGIT_COUNT,
    MAX_PROMPT_WORDS,
    PromptConfig,
    check_prompt,
    random_prompt,
    validate_prompt,
)
from talkprint.pad.prompt.teaching import (
    extract_teaching_features,
    find_untaught_words,
    fit_vocabulary,
)

__all__ = [
    "DEFAULT_DIGIT_COUNT",
    "MAX_PROMPT_WORDS",
    "PromptConfig",
    "check_prompt",
    "extract_teaching_features",
    "find_untaught_words",
    "fit_vocabulary",
    "random_prompt",
    "validate_prompt",
]
