"""`parse_message` against pydantic's own JSON parser."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ValidationError

from faultsift.io.sample_messages import Samples, parse_message


class Message(BaseModel):
    samples: Samples | list[Samples] | dict[str, Samples]
    rate: float | list[float] = 1


NUMBERS = st.floats() | st.integers(-(2**70), 2**70)
VALUES = st.lists(NUMBERS, max_size=4) | st.lists(
    NUMBERS | st.booleans() | st.none() | st.just("1") | st.lists(NUMBERS, min_size=2), max_size=3
)


def parse_or_reject(parse):
    try:
        return json.dumps(dict(parse()), default=np.ndarray.tolist)
    except ValidationError as error:
        return error.errors(include_input=False)


@settings(deadline=None, derandomize=True)
@given(VALUES | st.lists(VALUES, max_size=3) | st.dictionaries(st.text(max_size=2), VALUES))
def test_parse_message_matches_pydantic(samples):
    content = json.dumps({"samples": samples, "rate": [2, 3]}).encode()
    assert parse_or_reject(lambda: parse_message(Message, content)) == parse_or_reject(
        lambda: Message.model_validate_json(content)
    )


def test_samples_become_arrays():
    message = parse_message(Message, b'{"samples": {"x": [1, 2.5]}}')
    assert message.samples["x"].tolist() == [1, 2.5]
