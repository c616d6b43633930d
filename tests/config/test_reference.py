"""`docs/settings.md` is what the settings' definitions say."""

import pytest

from docs.write_settings import PAGE, make_page, meaning_of
from jaxrl.config.learning import SignalConfig


def test_the_page_is_fresh_and_every_field_has_its_meaning():
    assert PAGE.read_text(encoding="utf-8") == make_page(), "Run: python docs/write_settings.py"


def test_a_row_has_the_default_the_narrowest_range_and_the_meaning():
    rows = make_page().splitlines()
    assert "| `rewards.curiosity.lr` | `0.0003` | number from 0 | The learning rate. |" in rows
    assert any(
        row.startswith("| `pbt.fraction` | `0.25` | number above 0 to 0.5 |") for row in rows
    )


class Undocumented(SignalConfig):
    novelty: float = 1.0


def test_a_field_without_its_meaning_is_named():
    with pytest.raises(LookupError, match=r"Undocumented\.novelty needs a docstring"):
        meaning_of(Undocumented, "novelty")
