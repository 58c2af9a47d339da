from ansible_collections.binabik.brain.plugins.module_utils._ansible.results import result_of
from ansible_collections.binabik.brain.plugins.module_utils._session.report import Report, Row
from ansible_collections.binabik.brain.plugins.plugin_utils._output import without_actions


def test_the_report_and_the_diff_together_say_everything_once():
    rows = [Row("a", "recreate", ["KEY changed"]), Row("b", "stale", ["held"])]
    result = result_of(Report(check=True, rows=rows, changes={"write brain.env": ["OTHER added"]}, notes=["A note."]))
    diff, lines = result["diff"]["prepared"], ["Before.", *result["report"], "Fetched it."]
    shown = "\n".join(without_actions(lines, result["report_versions"], diff)) + diff
    for text in ("KEY changed", "OTHER added", "held", "A note.", "Before.", "Fetched it."):
        assert shown.count(text) == 1
    assert without_actions(lines, result["report_versions"], "") == lines
