from scripts.reference import generated


def test_the_reference_follows_the_settings():
    outdated = [path.name for path, content in generated().items() if path.read_text() != content]
    assert not outdated, "run `python -m scripts.reference`"
