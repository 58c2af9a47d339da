from ansible_collections.binabik.brain.plugins.module_utils._secret_backends import interface


def test_a_long_wait_is_announced_twice_a_minute_and_a_brief_one_never(caplog, monkeypatch):
    slept = []
    monkeypatch.setattr(interface.time, "monotonic", lambda: sum(slept))
    waiter = interface.Waiter(slept.append)
    waiter.wait(0.5, "a blip")
    for _ in range(6):
        waiter.wait(10, "the quota")
    waiter.wait(10, "a key")
    assert caplog.messages == ["Waiting for the quota.", "Waiting for the quota.", "Waiting for a key."]
    assert sum(slept) == 70.5
