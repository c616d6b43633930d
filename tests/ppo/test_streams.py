import pytest

from jaxrl import JaxrlError, load_config
from jaxrl.ppo.streams import choose_streams


def test_a_missing_signal_says_where_to_give_it():
    """As when a command opens a run that was trained with a signal from Python."""
    with pytest.raises(JaxrlError, match=r"rewards\.surprise.*make_ppo\(signals=.*load"):
        choose_streams(load_config("rewards.surprise.strength=0.1"), (), {})
