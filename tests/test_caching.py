"""The bounds of a cache."""

from xfbench.caching import Cache, reset


def test_a_cache_drops_what_was_used_longest_ago():
    cache = Cache[str](2)
    cache.put(1, "a"), cache.put(2, "b"), cache.get(1), cache.put(3, "c")
    assert [cache.get(key) for key in (1, 2, 3)] == ["a", None, "c"]
    reset()
    assert cache.get(1) is None


def test_values_may_have_weights():
    cache = Cache[str](5, len)
    cache.put(1, "ab"), cache.put(2, "cd"), cache.put(3, "ef"), cache.put(4, "too heavy")
    assert [cache.get(key) for key in (1, 2, 3, 4)] == [None, "cd", "ef", None]
