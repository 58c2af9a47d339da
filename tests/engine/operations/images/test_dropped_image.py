"""A brain whose image is gone, as the containerd store leaves one after a build or a load by hand."""


def test_a_brain_whose_image_is_gone_is_still_undone_and_updated(site):
    site.declare("a")
    first = site.tag()
    site.site()
    site.host.write_rows("a", 3)
    # The classic store lets go of it only while the container is stopped.
    container = site.host.container("a")
    container.stop(timeout=60)
    site.api.remove_image(first, force=True)
    container.start()
    site.host.wait_ready("a")
    assert not site.id_of(first)

    site.tag(schema=3, crash_after_store=True)
    assert site.update().row("a").result == "undone"
    assert site.host.ids()["a"] == container.id and site.host.rows("a") == 3

    second = site.tag()
    assert site.update().row("a").happened == "recreated"
    assert site.runs("a") == [second] and site.host.rows("a") == 3
