"""Translation of the library's messages, which name command-line options, for the app and API."""

import re

from faultsift.service.fields import FIELD_TITLES, MACHINE_CLASS_TITLES

#: Options whose field has another name.
_OPTION_FIELDS = {"label": "label_column", "unit": "unit_column"}
#: A following colon marks a CSS variable, in a report's style sheet.
_OPTION = re.compile(r"(?<![^\s('>])--([a-z]+(?:-[a-z]+)*+)(?!:)")
#: A parameter's name: the subject of "must", or a separate word with an underscore.
_PARAMETER = re.compile(r"(?:^|(?<=: ))[a-z]+(?= must )|(?<!\S)[a-z]+(?:_[a-z]+)+(?=[.,:]?(?!\S))")
#: The app shows these values in a drop-down list, under other titles.
_VALUE_LIST = re.compile(rf": (?:(?:{'|'.join(MACHINE_CLASS_TITLES)})(?:,? or |, )?)+")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


def name_fields(text: str) -> str:
    """Replace each option in `text`, which may be HTML, by the title of its field, if it has one.

    >>> name_fields("Give it with --rpm. Or use --out.")
    'Give it with “Speed (rpm)”. Or use --out.'
    """

    def replace_option(match: re.Match[str]) -> str:
        title = FIELD_TITLES.get(_get_field_name(match))
        return f"“{title}”" if title else match[0]

    return _OPTION.sub(replace_option, text)


def translate_for_app(text: str) -> str:
    """Return `text` with the app's field titles, and without advice on options that it lacks.

    >>> translate_for_app("rate must be above 0. Try --layout rows. Or omit --rate.")
    '“Rate (Hz)” must be above 0. Or omit “Rate (Hz)”.'
    """
    cause, *remedies = _SENTENCE_END.split(name_fields(_VALUE_LIST.sub("", text)))
    text = " ".join([cause, *(remedy for remedy in remedies if not _OPTION.search(remedy))])
    text = _OPTION.sub(lambda match: match[1].replace("-", " "), text)
    return _PARAMETER.sub(
        lambda match: f"“{FIELD_TITLES[match[0]]}”" if match[0] in FIELD_TITLES else match[0], text
    )


def translate_for_api(text: str) -> str:
    """Return `text` with the name of a request field in place of each option.

    >>> translate_for_api("Give it with --physical-unit.")
    "Give it with 'physical_unit'."
    """
    return _OPTION.sub(lambda match: f"'{match[1].replace('-', '_')}'", text)


def _get_field_name(match: re.Match[str]) -> str:
    return _OPTION_FIELDS.get(match[1], match[1].replace("-", "_"))
