from hypothesis import given
from hypothesis import strategies as st

from faultsift.training.labels import merge_groups


@given(
    st.lists(st.integers(0, 9), min_size=12, max_size=12),
    st.lists(st.lists(st.integers(0, 11), min_size=1, max_size=3), max_size=5),
)
def test_merge_groups_matches_transitive_closure(keys, links):
    subsets = [{index for index in range(12) if keys[index] == key} for key in keys]
    subsets += map(set, links)
    expected = []
    for index in range(12):
        component = {index}
        for _ in range(12):
            component = component.union(*(subset for subset in subsets if subset & component))
        expected.append(min(component))
    assert merge_groups(keys, links).tolist() == expected
