"""Cite as statisticians do: Nelder and Wedderburn (1972)."""

import re
import unicodedata
from dataclasses import dataclass, field

import pybtex.plugin
from pybtex.database import Person
from pybtex.style.formatting.plain import Style
from pybtex.style.sorting.author_year_title import SortingStyle
from sphinx.application import Sphinx
from sphinxcontrib.bibtex.plugin import register_plugin
from sphinxcontrib.bibtex.style.referencing import BracketStyle
from sphinxcontrib.bibtex.style.referencing.author_year import AuthorYearReferenceStyle


def round_brackets() -> BracketStyle:
    return BracketStyle(left="(", right=")", sep="; ")


@dataclass
class RoundAuthorYear(AuthorYearReferenceStyle):
    bracket_parenthetical: BracketStyle = field(default_factory=round_brackets)
    bracket_textual: BracketStyle = field(default_factory=round_brackets)


class Alphabetical(SortingStyle):
    """Order names as a reader would, passing over braces and accents."""

    def person_key(self, person: Person) -> str:
        name = unicodedata.normalize("NFKD", super().person_key(person))
        return re.sub(r"[^\w ]", "", name).replace("ø", "o")


class SurnameFirst(Style):
    default_name_style = "lastfirst"
    default_sorting_style = Alphabetical


def setup(app: Sphinx) -> None:
    pybtex.plugin.register_plugin(
        "pybtex.style.formatting", "surname_first", SurnameFirst
    )
    group = "sphinxcontrib.bibtex.style.referencing"
    register_plugin(group, "author_year_round", RoundAuthorYear)
